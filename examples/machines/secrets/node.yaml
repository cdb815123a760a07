#cloud-config
# Not boot-tested. Replace JOIN_TOKEN and CA_HASH as in control-plane.yaml.
write_files:
  - path: /run/bootstrap.sh
    permissions: "0700"
    content: |
      #!/bin/sh
      # trueup finds a machine's Node by name, so the two must be the same.
      until kubeadm join ${TRUEUP_API_HOST}:${TRUEUP_API_PORT} --node-name ${TRUEUP_MACHINE} \
        --token JOIN_TOKEN --discovery-token-ca-cert-hash sha256:CA_HASH; do
        sleep 15
      done
runcmd:
  - [sh, /run/bootstrap.sh]
