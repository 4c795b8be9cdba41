#!/bin/sh
# Prints the version that git gives this tree, in a form that deb and rpm both accept and sort in commit order:
# 1.2.0 on the tag v1.2.0, 1.2.0+5.gabc1234 five commits later, and 0.0.0+5.gabc1234 before the first tag.
set -eu

if described=$(git describe --tags --match 'v[0-9]*' 2>/dev/null); then
	echo "$described" | sed -E 's/^v//; s/-([0-9]+)-(g[0-9a-f]+)$/+\1.\2/; s/-/~/g'
elif commit=$(git rev-parse --short HEAD 2>/dev/null); then
	echo "0.0.0+$(git rev-list --count HEAD).g$commit"
else
	echo 0.0.0
fi
