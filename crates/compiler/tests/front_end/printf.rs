//! `printf`, against the `printf` command where that has the conversion.

use crate::support::{build, launch};
use almacl_compiler::launch::NdRange;
use std::process::Command;

fn printed(body: &str) -> String {
    let program = build(&format!("kernel void k(global int *out) {{ {body} }}"));
    String::from_utf8(launch(&program.kernels()[0], NdRange::linear(1, 1), &[0], &[]).1.printed)
        .unwrap()
}

#[test]
fn numbers_are_formatted_as_in_c() {
    // The command computes in long double, so each float here is exact in both types.
    let floats = ["0.0", "-0.0", "2.5", "-1234.5625", "0.00006103515625", "999999.5", "1e22"];
    let (mut body, mut expected) = (String::new(), Vec::new());
    for (letters, numbers) in
        [("diouxX", &["0", "7", "123456"][..]), ("d", &["-42"]), ("feEgG", &floats)]
    {
        for letter in letters.chars() {
            let mut options = vec!["", "9", "-9", "+", " ", "012", ".0", "+014.3", "-08.2"];
            options.extend(["#", "#.0", "#010"].into_iter().filter(|_| !"diugG".contains(letter)));
            let format =
                options.iter().map(|options| format!("[%{options}{letter}]")).collect::<String>()
                    + "\\n";
            for &number in numbers {
                let arguments = vec![number; options.len()];
                body += &format!("printf(\"{format}\", {});", arguments.join(", "));
                expected.extend(
                    Command::new("printf")
                        .env("LC_ALL", "C")
                        .arg(&format)
                        .args(arguments)
                        .output()
                        .unwrap()
                        .stdout,
                );
            }
        }
    }
    let (printed, expected) = (printed(&body), String::from_utf8(expected).unwrap());
    assert_eq!(printed.lines().count(), expected.lines().count());
    for (printed, expected) in printed.lines().zip(expected.lines()) {
        assert_eq!(printed, expected);
    }
}

#[test]
fn vectors_strings_and_special_values() {
    let body = r#"
        printf("%v4hhd %#v2hlx %2.1v3hlf %v2ld|", (char4)(1, -2, 3, 4), (uint2)(255, 0), (float3)(1, 2.5f, -3), (long2)(-1, 1L << 40));
        printf("%s %-5s| %.2s %c 100%% %hhu %*d|", "a", out[0] ? "no" : "yes", "abc", 'z', 257, 3, 7);
        printf("%f %05F %e %#g|", INFINITY, -INFINITY, NAN, 1.0);
        printf("%a %A %.1a %.0a %a|", 1.0, 0.1f, 1.97, 2.5, 0x1p-1074);
        printf("%y %d");"#;
    let expected = "1,-2,3,4 0xff,0 1.0,2.5,-3.0 -1,1099511627776|a yes  | ab z 100% 1   7|inf  -INF nan 1.00000|\
                    0x1p+0 0X1.99999AP-4 0x2.0p+0 0x1p+1 0x0.0000000000001p-1022|%y %d";
    assert_eq!(printed(body), expected);
}

#[test]
fn a_full_buffer_keeps_whole_records_and_makes_printf_fail() {
    let program = build(
        r#"kernel void k(global int *out) { for (int i = 0; i < 50000; i++) out[0] += printf("%d%c", 1, '.'); }"#,
    );
    let (failures, outcome) = launch(&program.kernels()[0], NdRange::linear(1, 1), &[0], &[]);
    let fitting = (1 << 20) / 24;
    assert!(outcome.printed == "1.".repeat(fitting).as_bytes());
    assert_eq!(failures, [fitting as i32 - 50000]);
}
