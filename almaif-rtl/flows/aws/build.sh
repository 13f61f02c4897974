#!/usr/bin/env bash
# Builds a checkpoint with AWS's HDK, has AWS make an image of it, and writes its id to image.agfi.
set -euo pipefail
cd "$(dirname "$0")"
: "${HDK_SHELL_DIR:?source hdk_setup.sh of the f2 branch of aws-fpga}"
: "${AWS_FPGA_BUCKET:?set it to an S3 bucket for the checkpoint}"

export CL_DIR=$PWD/cl_almaif
rm -rf "$CL_DIR"
mkdir -p "$CL_DIR"/{design,build/{scripts,constraints,checkpoints,reports}}
cp ./*.sv ./*.svh ./*.vh "$CL_DIR/design"
cp synth_cl_almaif.tcl "$CL_DIR/build/scripts"
for script in aws_build_dcp_from_cl.py build_all.tcl build_level_1_cl.tcl encrypt.tcl; do
  ln -s "$HDK_SHELL_DIR/build/scripts/$script" "$CL_DIR/build/scripts"
done
cp small_shell_cl_pnr_user.xdc "$CL_DIR/build/constraints"
touch "$CL_DIR"/build/constraints/{cl_synth_user,cl_timing_user}.xdc
# The tag becomes the date in the image's manifest, so it has the form that the HDK gives it by default.
tag=$(date +%Y_%m_%d-%H%M%S)
(cd "$CL_DIR/build/scripts" && ./aws_build_dcp_from_cl.py --cl cl_almaif --tag "$tag")

# That script succeeds whatever Vivado does, and packs a design that misses its clock too.
checkpoints=$CL_DIR/build/checkpoints
if [[ ! -f $checkpoints/$tag.Developer_CL.tar ]] || compgen -G "$checkpoints/*VIOLATED*" >/dev/null; then
  echo "The design did not build, or misses its clock. See $CL_DIR/build/scripts." >&2
  exit 1
fi

key=almacl/$(<image-id.txt).tar
aws s3 cp "$checkpoints/$tag.Developer_CL.tar" "s3://$AWS_FPGA_BUCKET/$key"
ids=$(aws ec2 create-fpga-image --name "${key%.tar}" --input-storage-location "Bucket=$AWS_FPGA_BUCKET,Key=$key" \
  --query '[FpgaImageId,FpgaImageGlobalId]' --output text)
read -r regional global <<<"$ids"
while true; do
  state=$(aws ec2 describe-fpga-images --fpga-image-ids "$regional" --query 'FpgaImages[0].State.Code' --output text)
  [[ $state == pending ]] || break
  sleep 60
done
if [[ $state != available ]]; then
  echo "The image $regional is $state." >&2
  exit 1
fi
echo "$global" >image.agfi
