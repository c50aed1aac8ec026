# See nova-director.yaml(5). Every key is optional, and relative paths start at this file's folder.
# After a change: nova-director -n, then restart it.

listen: 0.0.0.0:7443                # TLS: the API, consoles and nodes

# The defaults:
#state_dir: /var/lib/nova-director  # ca.crt, operator.token, and the SQLite database
#trust_domain: nova.internal

# For several directors, give each of them the same three:
#database: postgresql://nova@db.example.com/nova?passfile=/etc/nova/pgpass
#seal: seal.key                     # (umask 077; openssl rand -base64 32 >seal.key)
#names: [director.example.com]      # by which clients and nodes call them
