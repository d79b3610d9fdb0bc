#!/bin/sh
[ "$REQUEST_METHOD" = POST ] && exec cat
printf 'data: %s\n\n' "$HTTP_X_FORWARDED_PROTO"
until [ -e "$HTTP_GATE" ]; do sleep 0.05; done
printf 'data: last\n\n'
