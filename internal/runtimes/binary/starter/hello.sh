#!/bin/sh
# Greets the caller: curl -d Ada http://127.0.0.1:4688/hello
# The request's body is on stdin. Stdout is the answer, and stderr the function's log.
name=$(cat)
printf 'greeting %s\n' "${name:=world}" >&2
printf 'Hello, %s!\n' "$name"
