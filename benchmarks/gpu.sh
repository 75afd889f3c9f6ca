#!/usr/bin/env bash
# The GPU tests, then the GPU benchmark. Installs nothing: it needs torch, torchvision, safetensors, pandas and pytest,
# and for augmentation sets kornia and timm.
set -euo pipefail
cd "$(dirname "$0")/.."
python=${PYTHON:-python3}
"$python" -c 'import sys, torch; sys.exit(0 if torch.cuda.is_available() else "torch sees no GPU")'

links=$(mktemp -d)
trap 'rm -r "$links"' EXIT
mkdir "$links/augsweep"
ln -s "$PWD/data" "$PWD/training" "$links/augsweep"
export PYTHONPATH=$links

status=0
"$python" -m pytest -q --noconftest tests/gpu || status=$?
"$python" benchmarks/epochs.py "$@"
if "$python" -c 'import kornia, timm'; then "$python" benchmarks/augmentations.py --gpu; fi
exit $status
