"""What stands between a client and the lab: servers, certificates, faults and delay."""
