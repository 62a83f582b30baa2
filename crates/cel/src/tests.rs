use std::sync::Arc;

use pintle_value::{Value, value};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;

fn shape() -> Arc<InputShape> {
    let short = || InputShape::string(Some(40));
    let port = InputShape::object(
        [("name".into(), short()), ("port".into(), InputShape::int())],
        |_| false,
    );
    let ports = InputShape::list(port, ItemIdentity::Keys(["name".into()].into()), Some(4));
    let fields = [
        ("n", InputShape::int()),
        ("ratio", InputShape::double()),
        ("text", short()),
        ("absent", short()),
        ("nulled", short()),
        ("a-b", InputShape::int()),
        ("namespace", InputShape::int()),
        ("either", InputShape::int_or_string(None)),
        ("day", InputShape::date()),
        ("span", InputShape::duration()),
        ("blob", InputShape::bytes(Some(8))),
        (
            "ints",
            InputShape::list(InputShape::int(), ItemIdentity::Position, Some(10)),
        ),
        (
            "many",
            InputShape::list(InputShape::int(), ItemIdentity::Position, None),
        ),
        (
            "tags",
            InputShape::list(short(), ItemIdentity::Value, Some(4)),
        ),
        (
            "ports",
            InputShape::list(ports, ItemIdentity::Position, Some(4)),
        ),
        ("counts", InputShape::map(InputShape::int(), Some(4))),
        ("raw", InputShape::any()),
    ];
    InputShape::object(fields.map(|(name, shape)| (name.into(), shape)), |_| false)
}

fn compile(source: &str) -> Result<Program, CompileError> {
    Env::default()
        .as_of(Some(33))
        .with_input("self", shape())
        .compile(source, Expect::Any)
}

fn evaluate(source: &str) -> Result<Value, String> {
    let input = value!({
        "n": 7, "ratio": 3, "text": "žluť, ok", "nulled": null, "a-b": 1, "namespace": 2, "either": "5%",
        "day": "2001-02-03", "span": "2d", "blob": "aGk=", "ints": [3, 1, 2], "tags": ["a", "b"],
        "ports": [[{"name": "a", "port": 1}, {"name": "b"}], [{"name": "b"}, {"name": "a", "port": 1}], [{"name": "a", "port": 9}]],
        "counts": {"x": 1, "y": 2}, "raw": (Value::Raw(r#"{"k":[1]}"#.into())), "many": ((0..2000).map(Value::Int).collect::<Value>())
    });
    let program = compile(source).map_err(|error| error.to_string())?;
    Evaluation::new(RUNTIME_BUDGET)
        .with("self", &input)
        .value(&program)
        .map_err(|error| error.to_string())
}

#[test]
fn true_statements_hold() {
    for source in [
        "1 + 2 * 3 == 7 && -self.n / 2 == -3 && -9223372036854775808 < 0 && 0x1Fu == 31u",
        r"'\u00e9\x41\101' == 'éAA' && r'\d' == '\\d' && '''a'b''' == 'a\'b' && b'\xff'.size() == 1",
        "self.n > 6.5 && dyn(self.n) == 7.0 && type(self.ratio) == double && type(self.either) == string",
        "self.absent == 'a' || true",
        "![0, 1].all(n, 1 / n > 5) && [0, 1].exists(n, 1 / n == 1) && self.ints.exists_one(n, n == 1)",
        "self.ints.filter(n, n > 1).map(n, n * 2) == [6, 4] && self.ints.map(n, n < 3, -n) == [-1, -2]",
        "self.counts.transformMap(k, n, n * 2) == {'y': 4, 'x': 2} && self.tags.transformMapEntry(i, t, {t: i}).b == 1",
        "!has(self.nulled) && has(self.n) && self.a__dash__b == 1 && self.namespace == self.__namespace__",
        "self.tags == ['b', 'a'] && ['b', 'a'] != self.tags && size(self.tags + ['b', 'c']) == 3",
        "self.ports[0] == self.ports[1] && (self.ports[0] + self.ports[2]).map(p, p.?port.orValue(0)) == [9, 0]",
        "self.?absent.or(self.?text).hasValue() && [?self.?absent].size() == 0 && self.?n.optMap(n, n + 1).value() == 8",
        "self.raw.k[0] == 1 && !self.ints[?9].hasValue() && self.blob == b'hi'",
        "self.text.indexOf('ť') == 3 && self.text.substring(1, 4) == 'luť' && 'abab'.lastIndexOf('ab', 1) == 0",
        "'a,b,c'.split(',', 2) == ['a', 'b,c'] && 'žl'.split('') == ['ž', 'l'] && 'ab'.replace('', '-') == '-a-b-'",
        r#"'%s %d %x %.2f %s'.format(['a', 1, 255, 1234.5, {'k': [1.0]}]) == 'a 1 ff 1,234.50 {"k":[1.000000]}'"#,
        "'a1b22'.findAll('[0-9]+') == ['1', '22'] && self.text.matches(self.tags[0] + '|ok$') && string(1e21) == '1e+21'",
        "self.ints.sum() == 6 && self.ints.min() == 1 && !self.ints.isSorted() && sets.equivalent(self.ints, [1, 2, 3, 3])",
        "self.day.getDayOfWeek() == 6 && self.day.getHours('-08:00') == 16 && string(self.day + self.span) == '2001-02-05T00:00:00Z'",
        "url('HTTPS://u@[::1]:80/a b?k=1+2').getHostname() == '::1' && url('/a b').getEscapedPath() == '/a%20b' && !isURL('a.b')",
        "cidr('10.0.0.1/8').containsIP('10.1.2.3') && ip('fe80::1').isLinkLocalUnicast() && !isIP('010.0.0.1')",
        "quantity('1k').add(20).isGreaterThan(quantity('1019500m')) && quantity('1Ki') == quantity('1024')",
        "string(1e6) == '1e+06' && string(timestamp('2001-02-03T04:05:06.5-02:30') + self.span) == '2001-02-05T04:05:06.5-02:30'",
        "quantity('1.5k').isInteger() && !quantity('1000m').isInteger() && 'abc'.indexOf('c', 4) == -1 && !isURL('https://a#b')",
        "timestamp('9999-12-31T04:05:06Z').getHours('Europe/Prague') == 5",
        "!format.dns1123LabelPrefix().validate('A-').hasValue()",
        "semver('1.0.0-rc.2').isLessThan(semver('1.0.0-rc.10')) && semver('v01.2', true) == semver('1.2.0+b')",
        "format.dns1123Label().validate('a-').hasValue() && !format.named('dns1123LabelPrefix').value().validate('a-').hasValue()",
    ] {
        assert_eq!(evaluate(source), Ok(Value::Bool(true)), "{source}");
    }
}

#[test]
fn each_library_gives_the_listed_results() {
    let lines = include_str!("test_statements.txt").lines();
    let wrong = lines
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
        .filter(|line| match line.strip_prefix("! ") {
            Some(failing) => evaluate(failing).is_ok(),
            None => evaluate(line) != Ok(Value::Bool(true)),
        });
    assert_eq!(wrong.collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn faults_are_explained() {
    let doubling = format!("[1]{}", ".map(x, {x: x})".repeat(30));
    for (source, expected) in [
        (
            "self.n >",
            "line 1, column 9: Syntax error: expected a value, found the end",
        ),
        (
            "true &&\n self.missing",
            "line 2, column 6: undefined field 'missing'",
        ),
        (
            "self.n == 1.0",
            "no matching overload for '==' applied to '(int, double)'",
        ),
        ("[1, 'a']", "expected type 'int' but found 'string'"),
        ("self.text.matches('(')", "invalid matches argument"),
        ("int('x')", "column 1: invalid int argument"),
        ("'%s %s'.format([1])", "more clauses than arguments"),
        ("self.ints.sort()", "undeclared reference to 'sort'"),
        (&"(".repeat(5000), "nests more than"),
        (&format!("1{}", " + 1".repeat(5000)), "chains more than"),
        (&doubling, "too complex"),
        ("self.absent == ''", "no such key: absent"),
        ("self.day.getHours('europe/prague')", "unknown time zone"),
        ("self.ints[3]", "index out of bounds: 3"),
        ("9223372036854775807 + self.n", "integer overflow"),
        ("self.either < 1", "no such overload"),
        (
            "timestamp('9999-12-31T23:59:59Z') + self.span",
            "timestamp overflow",
        ),
        (
            "self.many.all(a, self.many.all(b, a + b >= 0)) || true",
            "cost limit exceeded",
        ),
        (
            &format!("['ab']{}", ".map(x, x + x)".repeat(60)),
            "cost limit exceeded",
        ),
    ] {
        let error = evaluate(source).expect_err(source);
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn the_deepest_expressions_fit_a_thread_stack() {
    assert_eq!(
        evaluate(&format!("0{}", " + 1".repeat(249))),
        Ok(Value::Int(249))
    );
    assert_eq!(
        evaluate(&format!(
            "{}1{}",
            "[1].map(x, ".repeat(62),
            ")[0]".repeat(62)
        )),
        Ok(Value::Int(1))
    );
}

#[test]
fn estimates_follow_declared_sizes() {
    for (source, cost) in [
        ("self.n > 0", 3),
        ("self.ints.all(n, n > 0)", 53),
        ("self.text.matches('^[a-z]+$')", 12),
        ("self.many.all(a, a > 0)", 7_864_318),
    ] {
        assert_eq!(compile(source).unwrap().estimated_cost(), cost, "{source}");
    }
}

#[test]
fn variables_are_lazy_and_the_authorizer_is_asked_by_retrying() {
    let mut env = Env::admission(AdmissionInputs {
        authorizer: true,
        ..AdmissionInputs::default()
    });
    env.add_variable("broken", "object.missing").unwrap();
    env.add_variable("may", "authorizer.requestResource.check('bless').allowed()")
        .unwrap();
    let program = env
        .compile("variables.may || variables.broken == 1", Expect::Bool)
        .unwrap();
    let request =
        value!({"requestResource": {"group": "apps", "resource": "deployments"}, "name": "a"});
    let attempt = |decisions: &[_]| {
        Evaluation::new(RUNTIME_BUDGET)
            .with("request", &request)
            .with_decisions(decisions)
            .test(&program)
    };

    let Err(EvalError::NeedsDecision(question)) = attempt(&[]) else {
        panic!("the authorizer was not asked")
    };
    assert_eq!(
        (&*question.verb, &*question.resource, &*question.name),
        ("bless", "deployments", "a")
    );
    assert!(
        attempt(&[(
            *question.clone(),
            AccessAnswer {
                allowed: true,
                ..AccessAnswer::default()
            }
        )])
        .unwrap()
    );
    assert!(
        attempt(&[(*question, AccessAnswer::default())])
            .unwrap_err()
            .to_string()
            .contains("\"broken\" fails to evaluate")
    );
}

#[test]
fn expressions_share_a_budget() {
    let program = compile("[1, 2, 3].all(n, n > 0)").unwrap();
    let mut evaluation = Evaluation::new(20);
    assert!(evaluation.test(&program).unwrap());
    assert!(matches!(
        evaluation.test(&program),
        Err(EvalError::BudgetExhausted)
    ));
}

/// An integer expression, and its value unless it overflows or divides by zero.
fn arithmetic() -> impl Strategy<Value = (String, Option<i64>)> {
    let leaf = prop_oneof![-9i64..9, any::<i64>()]
        .prop_map(|number| (format!("({number})"), Some(number)));
    leaf.prop_recursive(4, 16, 2, |inner| {
        (inner.clone(), 0..5usize, inner).prop_map(|((left, a), operator, (right, b))| {
            let apply = [
                i64::checked_add,
                i64::checked_sub,
                i64::checked_mul,
                i64::checked_div,
                i64::checked_rem,
            ][operator];
            (
                format!("({left} {} {right})", ["+", "-", "*", "/", "%"][operator]),
                a.zip(b).and_then(|(a, b)| apply(a, b)),
            )
        })
    })
}

/// Expressions that get past the checker, whatever their run-time types.
fn dynamic() -> impl Strategy<Value = String> {
    const LEAVES: &[&str] = &[
        "self.text",
        "self.ints",
        "self.counts",
        "self.day",
        "self.span",
        "-1",
        "2",
        "''",
        "'ť'",
        "1e300",
        "null",
    ];
    const FORMS: &[&str] = &[
        "$ + #",
        "$ - #",
        "$ < #",
        "$ == #",
        "$ in #",
        "$[#]",
        "$[?#]",
        "[$, #]",
        "{$: #}",
        "$.map(x, #)",
        "$.split(#)",
        "$.substring(#)",
        "$.charAt(#)",
        "$.lastIndexOf(#, 1)",
        "$.format([#])",
        "$.findAll(#)",
        "$.getHours(#)",
        "string($)",
        "int($)",
        "timestamp($)",
        "url($)",
        "$.join(#)",
        "$.sum()",
        "$ ? # : #",
    ];
    prop::sample::select(LEAVES)
        .prop_map(String::from)
        .prop_recursive(3, 12, 2, |inner| {
            (prop::sample::select(FORMS), inner.clone(), inner).prop_map(|(form, a, b)| {
                form.replace('$', &format!("dyn({a})"))
                    .replace('#', &format!("dyn({b})"))
            })
        })
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn arithmetic_is_exact_or_fails((source, expected) in arithmetic()) {
        prop_assert_eq!(evaluate(&source).ok(), expected.map(Value::Int));
    }

    #[test]
    fn quoted_strings_read_back(text in ".*") {
        let quoted = evaluate(&format!("strings.quote('{}')", text.chars().map(|c| format!("\\U{:08x}", c as u32)).collect::<String>())).unwrap();
        prop_assert_eq!(evaluate(quoted.text()), Ok(Value::from(text.as_str())));
    }

    #[test]
    fn a_refusal_points_into_the_text(source in r#"[a-c0-9 .,?:!<=&|'"\\()\[\]{}\nž-]{0,24}"#) {
        if let Err(error) = compile(&source) {
            let line = source.split('\n').nth(error.line - 1).unwrap();
            prop_assert!(error.column <= line.chars().count() + 1);
        }
    }

    #[test]
    fn wrong_types_at_run_time_are_errors(source in dynamic()) {
        prop_assert!(compile(&source).is_ok(), "{source}");
        prop_assert_eq!(evaluate(&source), evaluate(&source));
    }
}
