#!/bin/sh
# Greets the caller: curl -d Ada "http://127.0.0.1:4688/binary"
name=$(cat)
echo "$(cat greeting.txt), ${name:-world}!"
