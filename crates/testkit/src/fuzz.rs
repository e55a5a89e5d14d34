//! Damaged copies of good input, for the tests of parsers.
#![allow(unexpected_cfgs, reason = "scripts/fuzz sets `fuzzing`")]

/// Holds `property` to the samples, and to so many changed copies that are the same on every run.
/// Under `scripts/fuzz`, libFuzzer makes the changes, guided by coverage.
pub fn fuzz(
    samples: &[impl AsRef<[u8]>],
    copies: usize,
    property: impl FnMut(&[u8]) + Send + 'static,
) {
    driver::run(&samples.iter().map(AsRef::as_ref).collect::<Vec<_>>(), copies, property);
}

#[cfg(not(fuzzing))]
mod driver {
    use std::panic::{AssertUnwindSafe, catch_unwind};

    use fastrand::Rng;

    const PUNCTUATION: &[u8] = b" \t\r\n\0\"'`\\/*{}[]:;,.=&?#%@+-_|<>\x7f\x80\xff";
    const WORDS: &str = "0 -1 1.5 1e999 4294967296 18446744073709551615 .. ** %2F %00 :: \"\" null \
                         é ß İ ／ \u{a0} \u{301} \u{feff} 😀";

    pub(super) fn run(samples: &[&[u8]], copies: usize, mut property: impl FnMut(&[u8])) {
        let mut random = Rng::with_seed(1);
        let changed = (0..copies).map(|copy| {
            let mut input = samples[copy % samples.len()].to_vec();
            (0..random.usize(1..4)).for_each(|_| change(&mut input, samples, &mut random));
            input
        });
        for input in samples.iter().map(|sample| sample.to_vec()).chain(changed) {
            let held = catch_unwind(AssertUnwindSafe(|| property(&input))).is_ok();
            assert!(held, "the input was b\"{}\"", input.escape_ascii());
        }
    }

    fn change(input: &mut Vec<u8>, samples: &[&[u8]], random: &mut Rng) {
        let part = |length: usize, random: &mut Rng| {
            let (start, most) = (random.usize(..=length), [0, 1, 4, 40][random.usize(..4)]);
            start..length.min(start + random.usize(..=most))
        };
        let other = samples[random.usize(..samples.len())];
        let words: Vec<_> = WORDS.split(' ').collect();
        let new = match random.u8(..6) {
            0 => Vec::new(),
            1 => vec![random.u8(..)],
            2 => vec![PUNCTUATION[random.usize(..PUNCTUATION.len())]],
            3 => words[random.usize(..words.len())].into(),
            _ => other[part(other.len(), random)].to_vec(),
        };
        input.splice(part(input.len(), random), new);
    }
}

#[cfg(fuzzing)]
#[allow(unsafe_code, reason = "libFuzzer has a C interface")]
mod driver {
    use std::{
        env,
        ffi::{CString, c_char, c_int},
        fs,
        sync::Mutex,
    };

    type Property = Box<dyn FnMut(&[u8]) + Send>;
    static PROPERTY: Mutex<Option<Property>> = Mutex::new(None);

    unsafe extern "C" {
        fn LLVMFuzzerRunDriver(
            count: *mut c_int,
            arguments: *mut *const *const c_char,
            test: extern "C" fn(*const u8, usize) -> c_int,
        ) -> c_int;
    }

    /// A panic cannot leave this function, so it aborts, and libFuzzer saves the input.
    extern "C" fn test(input: *const u8, length: usize) -> c_int {
        // SAFETY: libFuzzer lends so many bytes for the call, and never a null pointer.
        let input = unsafe { std::slice::from_raw_parts(input, length) };
        PROPERTY.lock().expect("the lock").as_mut().expect("a property")(input);
        0
    }

    pub(super) fn run(samples: &[&[u8]], _: usize, property: impl FnMut(&[u8]) + Send + 'static) {
        let [corpus, flags] = ["FUZZ_CORPUS", "FUZZ_FLAGS"].map(|name| env::var(name).expect(name));
        for (number, sample) in samples.iter().enumerate() {
            fs::write(format!("{corpus}/sample-{number}"), sample).expect("a sample's file");
        }
        *PROPERTY.lock().expect("the lock") = Some(Box::new(property));
        let saved = format!("-artifact_prefix={corpus}-");
        let words = ["fuzz", &corpus, &saved].into_iter().chain(flags.split_whitespace());
        let words: Vec<_> = words.map(|word| CString::new(word).expect("a flag")).collect();
        let arguments: Vec<_> = words.iter().map(|word| word.as_ptr()).collect();
        // SAFETY: the count is that of the strings, which outlive the call.
        unsafe { LLVMFuzzerRunDriver(&mut (words.len() as c_int), &mut arguments.as_ptr(), test) };
    }
}
