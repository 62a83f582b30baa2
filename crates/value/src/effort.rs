//! Lets whoever runs a long computation stop it, without a handle passed through every call.
//!
//! The computation asks [`must_stop`] about every 100 µs. Once told to, it may return anything: the
//! result is thrown away. So what it keeps for later must be made under [`in_full`].

use std::cell::RefCell;

/// How often a brief computation may ask before it is told to stop.
const BRIEF_ASKS: u32 = 16;

#[derive(Default)]
enum Allowance {
    #[default]
    Unlimited,
    Asks(u32),
    Until(Box<dyn Fn() -> bool>),
    Spent,
}

thread_local! {
    static ALLOWANCE: RefCell<Allowance> = const { RefCell::new(Allowance::Unlimited) };
}

/// Puts the outer allowance back, after a panic too.
struct Outer(Allowance);

impl Drop for Outer {
    fn drop(&mut self) {
        ALLOWANCE.set(std::mem::take(&mut self.0));
    }
}

fn within<T>(allowance: Allowance, work: impl FnOnce() -> T) -> (T, bool) {
    let _outer = Outer(ALLOWANCE.replace(allowance));
    let result = work();
    let is_whole = ALLOWANCE.with_borrow(|left| !matches!(left, Allowance::Spent));
    (result, is_whole)
}

/// Whether the computation on this thread is to give up.
pub fn must_stop() -> bool {
    ALLOWANCE.with_borrow_mut(|allowance| {
        match allowance {
            Allowance::Asks(left) if *left > 0 => *left -= 1,
            Allowance::Until(is_over) if !is_over() => {}
            Allowance::Unlimited => {}
            _ => *allowance = Allowance::Spent,
        }
        matches!(allowance, Allowance::Spent)
    })
}

/// The result of `work`, unless it takes more than a millisecond or two.
pub fn briefly<T>(work: impl FnOnce() -> T) -> Option<T> {
    let (result, is_whole) = within(Allowance::Asks(BRIEF_ASKS), work);
    is_whole.then_some(result)
}

/// The result of `work`, unless `is_over` comes to hold first.
pub fn until<T>(is_over: impl Fn() -> bool + 'static, work: impl FnOnce() -> T) -> Option<T> {
    let (result, is_whole) = within(Allowance::Until(Box::new(is_over)), work);
    is_whole.then_some(result)
}

/// The result of `work`, which nothing stops.
pub fn in_full<T>(work: impl FnOnce() -> T) -> T {
    within(Allowance::Unlimited, work).0
}

#[cfg(test)]
mod tests {
    use super::*;

    fn steps_of(wanted: u32) -> usize {
        (0..wanted).take_while(|_| !must_stop()).count()
    }

    #[test]
    fn work_that_was_stopped_has_no_result() {
        assert_eq!(briefly(|| steps_of(3)), Some(3));
        assert_eq!(briefly(|| steps_of(1000)), None);
        assert_eq!(briefly(|| in_full(|| steps_of(1000))), Some(1000));
        assert_eq!(until(|| false, || steps_of(1000)), Some(1000));
        assert_eq!(until(|| true, || steps_of(1)), None);
        assert_eq!(steps_of(1000), 1000);
    }
}
