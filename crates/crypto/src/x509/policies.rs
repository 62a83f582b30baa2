//! Certificate policies, after section 6.1 of RFC 5280.
//!
//! Any policy is acceptable to this server, so all that matters is whether one is left when an
//! authority insists on it. The RFC's tree thus shrinks to the policies of its last level.

use std::collections::HashSet;

use super::certificate::Certificate;

const ANY: &[u8] = b"\x55\x1d\x20\x00";

/// Whether the policies of a chain, leaf first, agree. The root's do not count.
pub(super) fn agree(chain: &[&Certificate]) -> bool {
    let Some((_, issued)) = chain.split_last() else {
        return true;
    };
    // How many more certificates may go without a policy, map policies, and use "any".
    let [mut lenient, mut mapping, mut any] = [chain.len(); 3];
    let mut expected: HashSet<&[u8]> = HashSet::from([ANY]);
    for (height, certificate) in issued.iter().enumerate().rev() {
        let (own, is_leaf) = (&certificate.extensions, height == 0);
        let is_self_issued = !is_leaf && certificate.issuer == certificate.subject;
        let named = own.policies.iter().map(Vec::as_slice);
        let is_expected = |policy: &&[u8]| expected.contains(policy) || expected.contains(ANY);
        let mut valid: HashSet<_> = named
            .clone()
            .filter(|policy| *policy != ANY)
            .filter(is_expected)
            .collect();
        if named.clone().any(|policy| policy == ANY) && (any > 0 || is_self_issued) {
            valid.extend(&expected);
        }
        if is_leaf {
            return !valid.is_empty() || (lenient > 1 && own.require_explicit_policy != Some(0));
        }
        if valid.is_empty() && lenient == 0 {
            return false;
        }
        expected = valid.clone();
        for (from, _) in &own.policy_mappings {
            expected.remove(from.as_slice());
        }
        for (from, to) in own.policy_mappings.iter().filter(|_| mapping > 0) {
            if from == ANY || to == ANY {
                return false;
            }
            if valid.contains(from.as_slice()) || valid.contains(ANY) {
                expected.insert(to);
            }
        }
        for (left, limit) in [
            (&mut lenient, own.require_explicit_policy),
            (&mut mapping, own.inhibit_policy_mapping),
            (&mut any, own.inhibit_any_policy),
        ] {
            *left = left.saturating_sub(usize::from(!is_self_issued));
            *left = limit.map_or(*left, |limit| limit.min(*left));
        }
    }
    true
}
