//! sizes MODEL: runs a model that takes one picture at two sizes, and prints each output's shape and sum.
//!
//!     rustc --edition 2021 sizes.rs $(pkg-config --libs anysize)

use std::ffi::{c_char, c_int, c_void, CStr, CString};
use std::ptr::{null, null_mut};
use std::{env, process, slice};

type Handle = *mut c_void;
const FLOAT32: c_int = 1;

extern "C" {
    fn anysize_error_message(error: Handle) -> *const c_char;
    fn anysize_load(path: *const c_char, options: *const *const c_char, engine: *mut Handle) -> Handle;
    fn anysize_engine_inputs(engine: Handle) -> Handle;
    fn anysize_engine_free(engine: Handle);
    fn anysize_run(engine: Handle, inputs: Handle, options: Handle, outputs: *mut Handle) -> Handle;
    fn anysize_tensors_new(tensors: *mut Handle) -> Handle;
    fn anysize_tensors_add(
        tensors: Handle,
        name: *const c_char,
        dtype: c_int,
        rank: usize,
        shape: *const i64,
        data: *const c_void,
    ) -> Handle;
    fn anysize_tensors_count(tensors: Handle) -> usize;
    fn anysize_tensors_name(tensors: Handle, index: usize) -> *const c_char;
    fn anysize_tensors_dtype(tensors: Handle, index: usize) -> c_int;
    fn anysize_tensors_rank(tensors: Handle, index: usize) -> usize;
    fn anysize_tensors_shape(tensors: Handle, index: usize) -> *const i64;
    fn anysize_tensors_data(tensors: Handle, index: usize) -> *const c_void;
    fn anysize_tensors_bytes(tensors: Handle, index: usize) -> usize;
    fn anysize_tensors_free(tensors: Handle);
}

unsafe fn exit_on(error: Handle) {
    if !error.is_null() {
        eprintln!("{}", CStr::from_ptr(anysize_error_message(error)).to_string_lossy());
        process::exit(1);
    }
}

/// An empty array of C's may be null, which a slice may not.
unsafe fn elements<'a, T>(first: *const T, count: usize) -> &'a [T] {
    if count == 0 {
        &[]
    } else {
        slice::from_raw_parts(first, count)
    }
}

unsafe fn print_output(outputs: Handle, index: usize) {
    print!("{}", CStr::from_ptr(anysize_tensors_name(outputs, index)).to_string_lossy());
    for length in elements(anysize_tensors_shape(outputs, index), anysize_tensors_rank(outputs, index)) {
        print!(" {length}");
    }
    if anysize_tensors_dtype(outputs, index) == FLOAT32 {
        let values: &[f32] =
            elements(anysize_tensors_data(outputs, index).cast(), anysize_tensors_bytes(outputs, index) / 4);
        print!(": {}", values.iter().copied().map(f64::from).sum::<f64>());
    }
    println!();
}

fn main() {
    let path = CString::new(env::args().nth(1).expect("usage: sizes MODEL")).unwrap();
    let mut engine = null_mut();
    unsafe {
        exit_on(anysize_load(path.as_ptr(), null(), &mut engine));
        let name = anysize_tensors_name(anysize_engine_inputs(engine), 0);
        for shape in [[1, 3, 64, 64], [1, 3, 37, 101]] {
            let image = vec![0.5f32; shape.iter().product::<i64>() as usize];
            let (mut inputs, mut outputs) = (null_mut(), null_mut());
            exit_on(anysize_tensors_new(&mut inputs));
            exit_on(anysize_tensors_add(inputs, name, FLOAT32, shape.len(), shape.as_ptr(), image.as_ptr().cast()));
            exit_on(anysize_run(engine, inputs, null_mut(), &mut outputs));
            (0..anysize_tensors_count(outputs)).for_each(|index| print_output(outputs, index));
            anysize_tensors_free(outputs);
            anysize_tensors_free(inputs);
        }
        anysize_engine_free(engine);
    }
}
