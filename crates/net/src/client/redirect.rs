//! Where a redirect leads.

use http::Uri;

use crate::endpoint::Endpoint;

/// The endpoint and path of a `Location`, which may be relative to the request's own.
pub(super) fn resolve(
    location: &str,
    from: &Endpoint,
    path: &Uri,
) -> Result<(Endpoint, Uri), String> {
    let location = location.split('#').next().unwrap_or_default();
    let first = location.split(['/', '?']).next().unwrap_or_default();
    let url = match location {
        _ if location.starts_with("//") => format!("{}:{location}", from.scheme()),
        _ if first.contains(':') => location.into(),
        _ => {
            let (target, query) = location.split_at(location.find('?').unwrap_or(location.len()));
            let folder = path
                .path()
                .rsplit_once('/')
                .map_or("", |(folder, _)| folder);
            let target = match target {
                "" => path.path().into(),
                _ if target.starts_with('/') => target.into(),
                _ => clean_path(&format!("{folder}/{target}")),
            };
            let path = Uri::try_from(target + query).map_err(|error| error.to_string())?;
            return Ok((from.clone(), path));
        }
    };
    let (to, path) = Endpoint::from_url(&url)?;
    let is_same = to.origin() == from.origin() && to.scheme() == from.scheme();
    Ok((if is_same { from.clone() } else { to }, path))
}

/// The path with its empty and dot segments resolved.
pub fn clean_path(path: &str) -> String {
    let mut segments = Vec::new();
    for segment in path
        .split('/')
        .filter(|segment| !matches!(*segment, "" | "."))
    {
        if segment == ".." {
            segments.pop();
        } else {
            segments.push(segment);
        }
    }
    let end = if path.ends_with('/') && !segments.is_empty() {
        "/"
    } else {
        ""
    };
    format!("/{}{end}", segments.join("/"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_cleaned() {
        for (path, cleaned) in [
            ("", "/"),
            ("//mutate", "/mutate"),
            ("/a/./b/../c/", "/a/c/"),
            ("/..", "/"),
        ] {
            assert_eq!(clean_path(path), cleaned);
        }
    }

    #[test]
    fn locations_are_resolved_against_the_request() {
        let from = Endpoint::https("10.0.0.7", 8443).standing_for("a.b.svc", 443);
        for (location, expected) in [
            ("/new?x=1#part", "https 10.0.0.7:8443 /new?x=1"),
            ("../other/", "https 10.0.0.7:8443 /other/"),
            ("?x=a:b", "https 10.0.0.7:8443 /old/hook?x=a:b"),
            ("https://a.b.svc/new", "https 10.0.0.7:8443 /new"),
            ("//other.test", "https other.test:443 /"),
            ("http://a.b.svc:443/new", "http a.b.svc:443 /new"),
        ] {
            let (to, path) = resolve(location, &from, &Uri::from_static("/old/hook?t=1")).unwrap();
            assert_eq!(format!("{} {to} {path}", to.scheme()), expected);
        }
        assert!(resolve("file:///etc/passwd", &from, &Uri::default()).is_err());
    }
}
