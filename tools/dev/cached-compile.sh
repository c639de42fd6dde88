#!/usr/bin/env bash
# CMake's compiler launcher: ccache, set up so that clones in different folders share results.
set -euo pipefail

export CCACHE_BASEDIR=${0%/tools/dev/*} CCACHE_NOHASHDIR=1 CCACHE_PCH_EXTSUM=1
export CCACHE_SLOPPINESS=pch_defines,time_macros

command=()
previous=
for word; do
  case $previous in
  # ccache makes paths relative, but not all of those that follow -Xclang.
  -Xclang) word=${word#"$PWD"/} ;;
  -o) output=$word ;;
  -MF) depfile=$word ;;
  esac
  command+=("$word")
  previous=$word
done

[[ ${output-} == *.pch ]] || exec ccache "${command[@]}"

# A precompiled header holds absolute paths, so each clone makes its own. For the files that use
# it, ccache hashes this checksum of its inputs instead. Its flags are the same as theirs.
rm -f "$output.sum"
"${command[@]}"
sed -e '1s/^[^:]*://' -e 's/\\$//' "$depfile" | xargs cat | sha256sum >"$output.sum"
