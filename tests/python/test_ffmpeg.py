"""ffmpeg's OpenCL filters give the same frames on PoCL as a companion as on PoCL alone."""

import pytest

POCL = "/etc/OpenCL/vendors/pocl.icd"
FRAMES = 3
# Each graph takes the streams [0] and [1], which are on the device, and has a format for them.
FILTERS = [
    ("yuv420p", "[0]avgblur_opencl=2"),
    ("yuv420p", "[0]boxblur_opencl=2:2"),
    ("rgba", "[0]colorkey_opencl=red:0.3:0.1"),
    ("yuv420p", "[0]convolution_opencl=0 -1 0 -1 5 -1 0 -1 0"),
    ("yuv420p", "[0]dilation_opencl"),
    ("yuv420p", "[0]erosion_opencl"),
    ("yuv420p", "[0]nlmeans_opencl=s=10:p=3:r=5"),
    ("yuv420p", "[0][1]overlay_opencl=16:8"),
    ("rgba", "[0]pad_opencl=80:64:8:8:blue"),
    ("yuv420p", "[0]prewitt_opencl"),
    ("yuv420p", "[0]roberts_opencl"),
    ("yuv420p", "[0]sobel_opencl"),
    ("yuv420p", "[0]transpose_opencl"),
    ("yuv420p", "[0]unsharp_opencl"),
    ("yuv420p", "[0][1]xfade_opencl=slideleft:duration=1:offset=0"),
]


@pytest.mark.long
@pytest.mark.parametrize(("pixels", "graph"), FILTERS)
def test_a_filter_gives_pocls_checksums(run, pixels, graph):
    command = "ffmpeg -v error -init_hw_device opencl=device:0.0 -filter_hw_device device".split()
    uploads = ""
    for index, source in enumerate(["testsrc", "smptebars"]):
        if f"[{index}]" in graph:
            command += ["-f", "lavfi", "-i", f"{source}=size=64x48:rate=5"]
            uploads += f"[{index}]format={pixels},hwupload[on{index}];"
            graph = graph.replace(f"[{index}]", f"[on{index}]")
    command += ["-filter_complex", f"{uploads}{graph},hwdownload,format={pixels}"]
    command += ["-frames:v", str(FRAMES), "-f", "framemd5", "-"]

    expected = run(*command, OCL_ICD_VENDORS=POCL)
    frames = [line for line in expected.splitlines() if not line.startswith("#")]
    assert len({frame.split()[-1] for frame in frames}) == FRAMES
    boards = f"virtual companion,icd={POCL}"
    assert run("almacl", "run", "--", *command, ALMACL_BOARDS=boards) == expected
