"""What nvidia-driver-ctr prints. The failures come with the decoys that real logs have."""

BUILDING = """\
+ echo 'Running nv-ctr-run-with-dtk'
+ [[ '' == true ]] || echo 'imagetag missing'
+ [[ -f /mnt/shared-nvidia-driver-toolkit/driver_toolkit_broken ]] && echo 'broken driver toolkit'
Waiting for openshift-driver-toolkit-ctr container to build the precompiled driver ...
"""
INSTALLING = f"""{BUILDING}\
ERROR: Unable to open 'kernel/dkms.conf' for copying (No such file or directory)
WARNING: Unable to determine if Secure Boot is enabled: No such file or directory
Loading NVIDIA driver kernel modules...
+ modprobe nvidia
"""
GIVING_UP = """\
ERROR: Unable to load the kernel module 'nvidia.ko'. Check the kernel sources, the gcc version, and whether nouveau \
holds the device.
Stopping NVIDIA persistence daemon...
Unloading NVIDIA driver kernel modules...
Unmounting NVIDIA driver rootfs...
"""
LOADED = f"{INSTALLING}Mounting NVIDIA driver rootfs...\nDone, now waiting for signal\n"
SECURE_BOOT = f"{INSTALLING}modprobe: ERROR: could not insert 'nvidia': Key was rejected by service\n{GIVING_UP}"
TOOLKIT_MISSING = """\
+ echo 'Running nv-ctr-run-with-dtk'
WARNING: RHCOS imagetag missing, using entitlement-based fallback
Updating the package cache...
FATAL: failed to reach RHEL package repositories.
Could not resolve Linux kernel version
"""


def too_new(product, version):
    return f"""{INSTALLING}\
NVRM: The NVIDIA {product} GPU installed in this system is
NVRM:  supported through the NVIDIA 580.xx Legacy drivers.
NVRM:  The {version} NVIDIA driver will ignore
NVRM:  this GPU.  Continuing probe...
NVRM: No NVIDIA GPU found.
modprobe: ERROR: could not insert 'nvidia': No such device
{GIVING_UP}"""


def needs_proprietary(product):
    return f"""{INSTALLING}\
NVRM: The NVIDIA {product} GPU
NVRM: installed in this system is not supported by open
{GIVING_UP}"""
