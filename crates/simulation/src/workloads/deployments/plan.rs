//! The arithmetic of a rollout: how large each ReplicaSet is to be next.

use pintle_value::Value;

use crate::cluster::{int, share};

#[derive(Clone, Copy, Default)]
pub(super) struct Set {
    pub replicas: i64,
    pub available: i64,
    /// The Deployment's replicas when this was last sized.
    pub sized_for: Option<i64>,
}

pub(super) struct Limits {
    pub replicas: i64,
    pub surge: i64,
    pub unavailable: i64,
    pub is_rolling: bool,
}

impl Limits {
    pub fn of(deployment: &Value) -> Limits {
        let (replicas, strategy) = (
            int(&deployment["spec"]["replicas"]),
            &deployment["spec"]["strategy"],
        );
        let is_rolling = strategy["type"] == "RollingUpdate";
        let surge = share(&strategy["rollingUpdate"]["maxSurge"], replicas, true);
        let unavailable = share(
            &strategy["rollingUpdate"]["maxUnavailable"],
            replicas,
            false,
        );
        // Percentages can both come to nothing, and then nothing could move.
        let unavailable = unavailable
            .max((is_rolling && surge == 0).into())
            .min(replicas);
        Limits {
            replicas,
            surge,
            unavailable,
            is_rolling,
        }
    }

    pub fn has_been_scaled(&self, old: &[Set], newest: Option<Set>) -> bool {
        let mut sets = old.iter().chain(&newest);
        sets.any(|set| set.replicas > 0 && set.sized_for.is_some_and(|it| it != self.replicas))
    }

    /// Follows a change of replicas without moving the rollout on. Several sets share it in proportion.
    pub fn scale(&self, old: &[Set], newest: Option<Set>) -> (Vec<i64>, Option<i64>) {
        let mut sizes = Vec::from_iter(old.iter().chain(&newest).map(|set| set.replicas));
        let (total, active) = (
            sizes.iter().sum::<i64>(),
            sizes.iter().filter(|size| **size > 0).count(),
        );
        let is_saturated = newest
            .is_some_and(|set| set.replicas == self.replicas && set.available == self.replicas);
        if active == 0 || is_saturated {
            sizes.fill(0);
            sizes
                .last_mut()
                .into_iter()
                .for_each(|size| *size = self.replicas);
        } else {
            let allowed = self.replicas
                + if active > 1 && self.replicas > 0 {
                    self.surge
                } else {
                    0
                };
            let largest = sizes
                .iter()
                .enumerate()
                .max_by_key(|(_, size)| **size)
                .map_or(0, |(at, _)| at);
            let portion = |size: i64| (size as f64 * allowed as f64 / total as f64).round() as i64;
            sizes.iter_mut().for_each(|size| *size = portion(*size));
            sizes[largest] = (sizes[largest] + allowed - sizes.iter().sum::<i64>()).max(0);
        }
        let size = newest.and_then(|_| sizes.pop());
        (sizes, size)
    }

    /// The next step towards the newest set having all the replicas.
    pub fn roll(&self, old: &[Set], newest: Option<Set>) -> (Vec<i64>, i64) {
        let mut sizes = Vec::from_iter(old.iter().map(|set| set.replicas));
        let Set {
            replicas,
            available,
            ..
        } = newest.unwrap_or_default();
        let total = replicas + sizes.iter().sum::<i64>();
        let size = self
            .replicas
            .min(replicas + (self.replicas + self.surge - total).max(0));
        if size != replicas {
            return (sizes, size);
        }
        // Pods that are not available cost nothing to lose, so they go first.
        let floor = self.replicas - self.unavailable;
        let mut spare = total - floor - (replicas - available.min(replicas));
        for (size, set) in sizes.iter_mut().zip(old) {
            let cut = (*size - set.available).min(spare).max(0);
            (*size, spare) = (*size - cut, spare - cut);
        }
        let serving: i64 = old
            .iter()
            .chain(&newest)
            .map(|set| set.available.min(set.replicas))
            .sum();
        let mut spare = spare.min(serving - floor);
        for size in &mut sizes {
            let cut = spare.clamp(0, *size);
            (*size, spare) = (*size - cut, spare - cut);
        }
        (sizes, size)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settled(replicas: i64) -> Set {
        Set {
            replicas,
            available: replicas,
            sized_for: None,
        }
    }

    #[test]
    fn every_rollout_ends_and_keeps_within_its_limits() {
        for (replicas, surge, unavailable) in
            (1..12).flat_map(|n| (0..4).flat_map(move |s| (0..4).map(move |u| (n, s, u))))
        {
            let limits = Limits {
                replicas,
                surge,
                unavailable: unavailable.max((surge == 0).into()).min(replicas),
                is_rolling: true,
            };
            let (mut old, mut new) = (replicas, 0);
            for _ in 0..2 * replicas {
                let (sizes, size) = limits.roll(&[settled(old)], Some(settled(new)));
                assert!(sizes[0] + size <= replicas + surge);
                assert!(sizes[0] + new >= replicas - limits.unavailable);
                (old, new) = (sizes[0], size);
            }
            assert_eq!((old, new), (0, replicas));
        }
    }

    #[test]
    fn a_broken_template_stops_the_rollout() {
        let limits = Limits {
            replicas: 10,
            surge: 3,
            unavailable: 2,
            is_rolling: true,
        };
        let broken = Set {
            available: 0,
            ..settled(5)
        };
        assert_eq!(limits.roll(&[settled(8)], Some(broken)), (vec![8], 5));
        let larger = Limits {
            replicas: 15,
            ..limits
        };
        assert_eq!(
            larger.scale(&[settled(8)], Some(broken)),
            (vec![11], Some(7))
        );
    }
}
