loadbalancer_apiserver: {address: 192.0.2.5, port: 8383}
apiserver_loadbalancer_domain_name: api.example.com
http_proxy: http://proxy.example.com:3128
no_proxy: a.example.com, b.example.com
