//! Times the CPU's matrix product against OpenBLAS, and its FFT against RustFFT, each on one thread.

use std::ffi::{CStr, c_char, c_int};
use std::time::Instant;

use almacl_kernels::{Grid, Slice};
use rustfft::FftPlanner;
use rustfft::num_complex::Complex32;

const ROW_MAJOR: c_int = 101;
const NOT_TRANSPOSED: c_int = 111;
/// The points in a batch of transforms, unless one transform has more.
const BATCH_POINTS: usize = 16384;

#[link(name = "openblas")]
unsafe extern "C" {
    safe fn openblas_set_num_threads(count: c_int);
    safe fn openblas_get_corename() -> *const c_char;
    fn cblas_sgemm(
        order: c_int,
        a_form: c_int,
        b_form: c_int,
        m: c_int,
        n: c_int,
        k: c_int,
        alpha: f32,
        a: *const f32,
        a_pitch: c_int,
        b: *const f32,
        b_pitch: c_int,
        beta: f32,
        c: *mut f32,
        c_pitch: c_int,
    );
}

fn main() {
    openblas_set_num_threads(1);
    // SAFETY: the library returns a static C string.
    let core = unsafe { CStr::from_ptr(openblas_get_corename()) };
    println!("OpenBLAS uses its code for {core:?}");
    for size in [128, 256, 500, 1024, 2048] {
        matrix_product(size);
    }
    for stages in 4..=16 {
        fourier_transform(1 << stages);
    }
}

fn matrix_product(size: usize) {
    let (a, b) = (noise(size * size, 1), noise(size * size, 2));
    let (a_bytes, b_bytes) = (bytes_of(&a), bytes_of(&b));
    let (mut theirs, mut ours) = (vec![0.0; size * size], vec![0; 4 * size * size]);
    let (n, scalars) = (size as c_int, [size as u64; 3]);
    let mut launch = launch("pocl.sgemm.local.f32", [size, size], &scalars, 1);
    let times = best_times(
        || launch(&[&a_bytes, &b_bytes], &mut ours),
        // SAFETY: each matrix has n * n floats.
        || unsafe {
            let (a, b, c) = (a.as_ptr(), b.as_ptr(), theirs.as_mut_ptr());
            cblas_sgemm(
                ROW_MAJOR,
                NOT_TRANSPOSED,
                NOT_TRANSPOSED,
                n,
                n,
                n,
                1.0,
                a,
                n,
                b,
                n,
                0.0,
                c,
                n,
            );
        },
    );
    report(&format!("GEMM of {size}^3"), "OpenBLAS", times, &ours, &theirs);
}

fn fourier_transform(points: usize) {
    let batch = BATCH_POINTS.div_ceil(points);
    let floats = noise(2 * points * batch, 3);
    let (bytes, mut ours) = (bytes_of(&floats), vec![0; 4 * floats.len()]);
    let signal: Vec<_> = floats.chunks(2).map(|pair| Complex32::new(pair[0], pair[1])).collect();
    let plan = FftPlanner::new().plan_fft_forward(points);
    let mut theirs = signal.clone();
    let mut scratch = vec![Complex32::ZERO; plan.get_immutable_scratch_len()];
    let mut launch = launch("almacl.fft.cf32", [points, batch], &[0], batch);
    let times = best_times(
        || launch(&[&bytes], &mut ours),
        || plan.process_immutable_with_scratch(&signal, &mut theirs, &mut scratch),
    );
    let theirs: Vec<_> = theirs.iter().flat_map(|point| [point.re, point.im]).collect();
    report(&format!("{batch} FFTs of {points}"), "RustFFT", times, &ours, &theirs);
}

/// Returns a function that runs a kernel as the driver does, in slices of so many steps.
fn launch(
    name: &str,
    size: [usize; 2],
    scalars: &[u64],
    steps: usize,
) -> impl FnMut(&[&[u8]], &mut [u8]) {
    let kernel = almacl_kernels::by_name(name).expect("the kernel is in the registry");
    let grid = Grid::new(size[0] as u32, size[1] as u32, 1);
    let geometry = kernel.description.geometry(grid, scalars).expect("the launch is valid");
    let function = kernel.function().expect("the kernel has a CPU function");
    move |inputs, output| {
        let length = steps * geometry.step as usize;
        for first in (0..size[1]).step_by(length) {
            let items = first..size[1].min(first + length);
            let bytes = kernel.description.slice_outputs(&geometry, items.clone()).next();
            let slice = Slice { grid, items, inputs, scalars: &geometry.scalars };
            function(&slice, &mut [&mut output[bytes.expect("the kernel has an output")]]);
        }
    }
}

/// Runs the two in turn, at least three times and for 0.3 s, and returns the least seconds that each took.
fn best_times(mut ours: impl FnMut(), mut theirs: impl FnMut()) -> [f64; 2] {
    let (start, mut best, mut rounds) = (Instant::now(), [f64::MAX; 2], 0);
    while rounds < 3 || start.elapsed().as_secs_f64() < 0.3 {
        for (best, work) in best.iter_mut().zip([&mut ours as &mut dyn FnMut(), &mut theirs]) {
            let before = Instant::now();
            work();
            *best = best.min(before.elapsed().as_secs_f64());
        }
        rounds += 1;
    }
    best
}

fn report(what: &str, rival: &str, [our_time, their_time]: [f64; 2], ours: &[u8], theirs: &[f32]) {
    for (&bytes, their_value) in ours.as_chunks().0.iter().zip(theirs) {
        assert!(
            (f32::from_le_bytes(bytes) - their_value).abs() < 0.01,
            "{what} differs from {rival}"
        );
    }
    let ratio = our_time / their_time;
    let verdict = if ratio <= 2.0 { "met" } else { "MISSED" };
    println!("{what:20}{:10.1} us, {ratio:.2} times {rival}'s time: {verdict}", our_time * 1e6);
}

fn noise(count: usize, mut state: u32) -> Vec<f32> {
    let mut floats = Vec::new();
    for _ in 0..count {
        state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        floats.push(state as f32 / u32::MAX as f32 - 0.5);
    }
    floats
}

fn bytes_of(floats: &[f32]) -> Vec<u8> {
    floats.iter().flat_map(|value| value.to_le_bytes()).collect()
}
