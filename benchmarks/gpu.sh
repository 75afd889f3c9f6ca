#!/usr/bin/env bash
# The GPU tests and benchmarks, the most valuable first. The usual stages end within ten minutes.
#   benchmarks/gpu.sh [STAGE...]    stages: graphs epochs encoder overlap tests augmentations compile
# It installs nothing. It needs torch, torchvision, safetensors, pandas and pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
python=${PYTHON:-python3}
"$python" -c 'import sys, torch; sys.exit(0 if torch.cuda.is_available() else "torch sees no GPU")'

links=$(mktemp -d)
trap 'rm -r "$links"' EXIT
mkdir "$links/augsweep"
ln -s "$PWD/data" "$PWD/training" "$links/augsweep"
export PYTHONPATH=$links PYTHONUNBUFFERED=1
status=0

within() {
    local limit=$1 began=$SECONDS code=0
    shift
    timeout --kill-after=5 "$limit" "$python" "$@" || code=$?
    case $code in
        0) echo "-- $stage took $((SECONDS - began)) s." ;;
        124 | 137) echo "-- $stage was stopped at its limit of $limit s." ;;
        *) echo "-- $stage failed." ;;
    esac
    [ "$code" = 0 ] || status=1
}

has() {
    "$python" -c 'import importlib.util, sys; sys.exit(not all(map(importlib.util.find_spec, sys.argv[1:])))' "$@"
}

tests=(-m pytest -q --tb=short --confcutdir tests/gpu tests/gpu)
[ $# -gt 0 ] || set -- graphs epochs encoder overlap tests augmentations
for stage; do
    echo "== $stage"
    case $stage in
        graphs) within 80 "${tests[@]}" -k 'steps_match or passes_its_check' ;;
        epochs) within 130 benchmarks/epochs.py ;;
        encoder) within 40 benchmarks/encoder.py ;;
        overlap) within 170 benchmarks/overlap.py ;;
        tests) within 100 "${tests[@]}" -k 'not steps_match and not passes_its_check' ;;
        augmentations)
            if has kornia timm; then
                within 60 benchmarks/augmentations.py --gpu
            else
                echo "-- Skipped: it needs kornia and timm."
            fi
            ;;
        compile) within 420 benchmarks/epochs.py --compile && within 150 benchmarks/encoder.py --compile ;;
        *) echo "There is no stage $stage." && exit 2 ;;
    esac
done
exit $status
