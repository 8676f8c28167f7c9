all:
  vars:
    ansible_user: core
    ansible_password: hunter2
    kube_version: v1.33.4
  hosts:
    node1: {ansible_host: 198.51.100.1, ip: 192.0.2.11}
    node2: {ansible_host: 198.51.100.2, ip: 192.0.2.12, ansible_port: 2200}
  children:
    kube-master:
      hosts:
        node1:
    kube-node:
      hosts:
        node2:
          node_taints: ["gpu=true:NoSchedule"]
    etcd:
      children:
        kube-master:
