# Makes one backup, hands it to the operator's command, and prunes. Slipway puts the settings above this line.
set -eu
umask 077
mkdir -p "$backups"
exec 9<"$backups"
flock 9
draft=$backups/.partial

# `slipway status` shows the last failure, until a backup succeeds.
finish() {
  status=$?
  rm -rf "$draft"
  if [ $status = 0 ]; then rm -f "$failure"; return; fi
  echo "$why" >&2
  echo "$(date -u '+%F %T') UTC: $why" >"$failure"
}
why='it could not write the backup; see its log'
trap finish EXIT
trap 'why="it was stopped"; exit 1' HUP INT TERM
fail() { why=$1; exit 1; }

# Any version will do, and an upgrade replaces it.
for etcdctl in "$servers"/etcdctl-*/bin/etcdctl; do [ ! -x "$etcdctl" ] || break; done
[ -x "$etcdctl" ] || fail 'etcdctl is missing; run pulumi up'
ask() {
  ETCDCTL_API=3 "$etcdctl" --cacert="$authority" --cert="$certificate" --key="$key" --endpoints="$member" "$@"
}

# A read succeeds only on a voter that is current.
choose_member() {
  for member in $members; do
    if ask get health >/dev/null && said=$(ask endpoint status --write-out=fields); then
      size=${said#*'"DBSize" : '}; size=${size%%[!0-9]*}
      etcd=${said#*'"Version" : "'}; etcd=${etcd%%[!0-9.]*}
      return
    fi
  done
  fail 'no etcd member that has a quorum answers'
}

# The snapshot and the backup exist together for a moment. Once the snapshot is gone, etcd has that room to defragment.
# Old backups give way, but never the newest, and only if that is enough.
make_room() {
  short=$((2 * size + reserve - $(stat -f -c '%a * %S' "$backups")))
  left=$short
  set -- "$backups/$cluster"-*.backup
  while [ $left -gt 0 ] && [ $# -gt 1 ]; do left=$((left - $(stat -c %s "$1"))); shift; done
  [ $left -le 0 ] || fail "$backups lacks $((left / 1048576 + 1)) MiB; free some space there"
  [ $short -le 0 ] || { echo "short of space: keeping only $# earlier backups" >&2; prune $#; }
}

prune() {
  count=$1
  set -- "$backups/$cluster"-*.backup
  while [ $# -gt "$count" ]; do rm -f "$1"; shift; done
}

# Prints the JSON file $1 on one line, if it is whole, this cluster's, and in a format up to $2.
# Slipway writes one value a line, so each line can be checked by itself.
document() {
  string='"([ !#-[]|[]-~]|\\.)*"'
  value="($string|-?[0-9][0-9.e+-]*|true|false|null|\\{\\}|\\[\\])"
  [ -f "$1" ] && ! LC_ALL=C grep -aqvE "^ *(($string: )?($value,?|[[{])|[]}],?)\$" "$1" || return 1
  [ "$(head -n 1 "$1")$(tail -n 1 "$1")" = '{}' ] && [ "$(grep -c '[[{]$' "$1")" = "$(grep -c '^ *[]}]' "$1")" ] &&
    grep -qE "^ \"format\": [1-$2],\$" "$1" && grep -qF " \"cluster\": \"$id\"" "$1" && tr -d '\n' <"$1"
}

# Whether the text $1 has each line of $2 in it. There must be one.
has_all() {
  [ -n "$2" ] && printf '%s\n' "$2" | while IFS= read -r row; do case $1 in *"$row"*) ;; *) exit 1;; esac; done
}

# They are read now, since a rotation may have changed them since this job was written.
# Each must know the keys that the API server uses, or it is stale and the backup would not restore.
read_keys() {
  mend='so no backup was made and none was pruned; run pulumi up'
  recorded=$(document "$record" "$record_format") || fail "$record is missing, damaged or from a newer Slipway, $mend"
  keys=$(document "$keyring" "$keyring_format") || fail "$keyring is missing, damaged or from a newer Slipway, $mend"
  has_all "$recorded" "$(sed -n 's/^ *"name": \(".*"\),$/\1/p' "$encryption" | head -n 1)" ||
    fail "$record does not name the first key of $encryption, $mend"
  has_all "$keys" "$(sed -n 's/^ *"secret": //p' "$encryption"; grep -ohE '^[A-Za-z0-9+/]{40,}' "$authority_key" "$token_key")" ||
    fail "$keyring lacks a key that this master uses, $mend"
}

write_backup() {
  mkdir "$draft"
  now=$(date +%s)
  ask snapshot save "$draft/snapshot" >/dev/null || fail "the snapshot of $member failed; see its log"
  # A key that was made during the snapshot may be in use in it.
  keys=$(document "$keyring" "$keyring_format") || fail "$keyring was damaged during the snapshot, $mend"
  header=$(printf '{"created":"%s","kubernetes":"%s","etcd":"%s","record":%s,"keyring":%s}' \
    "$(date -u -d "@$now" +%FT%TZ)" "$kubernetes" "$etcd" "$recorded" "$keys")
  { header_lines "$header"; cat "$draft/snapshot"; } >"$draft/backup"
  is_whole "$draft/backup" || fail "the snapshot of $member did not arrive whole"
  file=$backups/$cluster-$(date -u -d "@$now" +%Y%m%dT%H%M%SZ)-$host.backup
  sync "$draft/backup"
  mv -T "$draft/backup" "$file"
  sync "$backups"
  rm -rf "$draft"
}

rm -rf "$draft"
read_keys
choose_member
make_room
write_backup
prune "$keep"
echo "wrote $file"
if [ -e "$after" ]; then
  SLIPWAY_BACKUP=$file timeout "$after_seconds" sh -e "$after" "$file" 9<&- </dev/null ||
    fail "backup.after exited with $? for $file; see its log"
fi
