#!/bin/sh
# Greets the caller: curl -d Ada "$BIVY_ROUTER_ADDR/binary"
name=$(cat)
echo "$(cat greeting.txt), ${name:-world}!"
