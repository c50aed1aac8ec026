"""The threat table, checked against a build or an installed tree. See man/evidence.md.

    table.py       the threats, what a check is, and its verdict
    stage.py       a node, its mocks, and the hostile pod
    probe.py       the hostile pod's program; remote.py drives it
    search.py      finds a value in bytes, however it is encoded

The checks:

    ways_out.py    sockets, names, pings and addresses
    neighbours.py  other pods and other nodes
    custody.py     keys and secrets
    confinement.py system calls, and the jails of workers and of QEMU
    control.py     the policy's own integrity, and the switch
    vsock.py       other vsock ports; guest.py is its part inside a guest
"""
