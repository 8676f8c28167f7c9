kube_version: 1.34.3
kube_service_addresses: 10.233.0.0/18
kube_pods_subnet: "{{ lookup('pipe', 'false') }}"
cluster_name: corp.local
dns_domain: "{{ cluster_name }}"
kube_network_plugin: calico
