"""The configuration of haproxy and keepalived. Pure."""

from ..config import Endpoint, HostSettings
from ..core import layout
from ..core.view import View
from ..errors import Refusal
from ..host.host import label, lines

_HEADER = "# Written by Slipway; `pulumi up` undoes edits."


def haproxy(view: View, host: HostSettings) -> str:
    port = view.settings.balancer.port
    bind = Endpoint(host.address, port) if host.root else f":::{port} v4v6" if ":" in host.address else f":{port}"
    return lines(
        _HEADER,
        "global",
        "  log stdout format raw daemon notice",
        "  maxconn 8000" if host.root is None else "  maxconn 400",
        ["  user haproxy", "  group haproxy"] if host.root is None else [],
        "defaults",
        "  mode tcp",
        "  log global",
        "  option redispatch 1",
        "  retries 3",
        "  option tcpka",
        "  timeout connect 3s",
        "  timeout check 3s",
        # A watch or an exec may be silent for long.
        "  timeout client 4h",
        "  timeout server 4h",
        "listen api",
        f"  bind {bind}",
        "  balance leastconn",
        "  option httpchk GET /readyz",
        # TLS passes through, so clients verify the server; the check sends nothing secret.
        "  default-server check check-ssl verify none inter 500ms fall 2 rise 1",
        (f"  server {master.name} {Endpoint(master.address)}" for master in view.settings.with_role("master")),
        "",
    )


def keepalived(view: View, host: HostSettings, address: str) -> str:
    balancer = view.settings.balancer
    interface = balancer.interface or view.facts(host).system.interface_for(address)
    if interface is None:
        raise Refusal([f"{label(host)}: no interface is on the network of {address}. Set slipway:balancer.interface."])
    peers = [other.address for other in view.settings.with_role("balancer") if other != host]
    return lines(
        _HEADER,
        "global_defs {",
        "  vrrp_version 3",
        "  enable_script_security",
        "  script_user root",
        "}",
        "vrrp_script haproxy {",
        f'  script "/usr/bin/systemctl --quiet is-active {layout.HAPROXY}"',
        "  interval 2",
        "  fall 2",
        "}",
        "vrrp_instance slipway {",
        "  state BACKUP",
        # A balancer that comes back does not take the address, which would cut every connection again.
        "  nopreempt",
        f"  interface {interface}",
        f"  virtual_router_id {int(view.cluster[:8], 16) % 255 + 1}",
        "  advert_int 1",
        [f"  unicast_src_ip {host.address}", "  unicast_peer {", *(f"    {peer}" for peer in peers), "  }"]
        if peers
        else [],
        "  virtual_ipaddress {",
        f"    {address}",
        "  }",
        "  track_script {",
        "    haproxy",
        "  }",
        "}\n",
    )
