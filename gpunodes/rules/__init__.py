"""What can be judged from a MachineSet before any VM exists. No I/O."""
