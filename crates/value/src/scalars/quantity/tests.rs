use super::*;

fn q(text: &str) -> Quantity {
    Quantity::parse(text).unwrap()
}

#[test]
fn canonical_forms() {
    for (text, expected) in [
        ("0", "0"),
        ("0Gi", "0"),
        ("1000m", "1"),
        ("0.5", "500m"),
        ("1.5Gi", "1536Mi"),
        ("1024Mi", "1Gi"),
        ("0.5Ki", "512"),
        ("312.5Ki", "320k"),
        ("1000", "1k"),
        ("1500", "1500"),
        ("1e3", "1e3"),
        ("10e2", "1e3"),
        ("1e4", "10e3"),
        ("1e-2", "10e-3"),
        ("0.0000000001", "1n"),
        ("-1.0000000001", "-1000000001n"),
        ("1.500", "1.500"),
        ("+1", "+1"),
        ("1.1Ki", "1126400m"),
        ("100Ei", "9223372036854775807"),
        ("1E", "1E"),
        ("1e-2000000000", "1e-9"),
        ("1e2000000000", "100e1999999998"),
        ("128Mi", "128Mi"),
        (".5k", "500"),
    ] {
        assert_eq!(canonical(text).unwrap(), expected, "{text}");
    }
}

#[test]
fn malformed_text_is_refused() {
    for text in [
        "",
        "1K",
        "1 Gi",
        "abc",
        "1.2.3",
        "1e",
        "1e1.5",
        "1mi",
        "--1",
        &"7".repeat(40),
    ] {
        assert!(Quantity::parse(text).is_err(), "{text}");
    }
}

#[test]
fn arithmetic() {
    assert_eq!((q("1Gi") + q("512Mi")).to_string(), "1536Mi");
    assert_eq!((Quantity::ZERO + q("1Ki")).to_string(), "1Ki");
    assert_eq!((q("1") - q("1500m")).to_string(), "-500m");
    assert_eq!((q("250m") * 8).to_string(), "2");
    assert_eq!(
        (q("1001m").value(), q("1u").milli_value(), q("1e99").value()),
        (2, 1, i64::MAX)
    );
    assert!(q("1e2000000000") + q("1n") > q("1Ei"));
}

#[test]
fn order_sums_and_text_agree_with_integers() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..2000 {
        let mut pick = || random.i64(-5000..5000) * 10i64.pow(random.u32(0..12));
        let (a, b) = (pick(), pick());
        let format =
            [Format::DecimalSi, Format::BinarySi, Format::DecimalExponent][random.usize(0..3)];
        let (left, right) = (
            Quantity::scaled(a.into(), -3, format),
            Quantity::scaled(b.into(), -3, format),
        );
        assert_eq!(left.cmp(&right), a.cmp(&b));
        assert_eq!((left + right).milli_value(), a + b);
        assert_eq!(q(&left.to_string()), left);
    }
}
