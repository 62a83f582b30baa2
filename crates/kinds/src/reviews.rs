//! The reviews of `authentication.k8s.io` and `authorization.k8s.io`, which the server answers.

use pintle_api::authentication_v1::{SelfSubjectReview, TokenReview};
use pintle_api::authorization_v1::*;

use crate::prelude::*;

pub(crate) fn rows() -> Vec<Row> {
    const CREATE: &[&str] = &["create"];
    vec![
        Kind::<SelfSubjectReview>::cluster("selfsubjectreviews")
            .answered(CREATE)
            .row(),
        Kind::<TokenReview>::cluster("tokenreviews")
            .answered(CREATE)
            .row(),
        Kind::<LocalSubjectAccessReview>::namespaced("localsubjectaccessreviews")
            .answered(CREATE)
            .row(),
        Kind::<SelfSubjectAccessReview>::cluster("selfsubjectaccessreviews")
            .answered(CREATE)
            .row(),
        Kind::<SelfSubjectRulesReview>::cluster("selfsubjectrulesreviews")
            .answered(CREATE)
            .row(),
        Kind::<SubjectAccessReview>::cluster("subjectaccessreviews")
            .answered(CREATE)
            .row(),
    ]
}
