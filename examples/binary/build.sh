#!/bin/sh
# Runs once, in the cluster. What it leaves in this folder becomes the package.
set -eu
printf Hello >greeting.txt
