//! Applies providers to a request: rewrites its URL and adds their headers.

use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue, header};
use percent_encoding::percent_decode_str;
use toolhost_policy::Provider;
use url::Url;

use super::{FetchError, Gate};

/// Where one hop of a request is sent, and the provider that applies to it.
pub struct Route<'a> {
    provider: Option<&'a Provider>,
    /// The URL as the tool knows it.
    pub asked: Url,
    pub target: Url,
}

impl<'a> Route<'a> {
    pub fn find(providers: &'a [Provider], url: &Url) -> Result<Self, FetchError> {
        let matched = providers.iter().find_map(|provider| Some((provider, path_below(&provider.prefix, url)?)));
        let mut route =
            Self { provider: matched.map(|(provider, _)| provider), asked: url.clone(), target: url.clone() };
        if let Some((provider, below)) = matched {
            let base = provider.base_url.as_ref().unwrap_or(&provider.prefix);
            if (provider.prefix.path() != "/" || base.path() != "/") && hides_parent_segment(below) {
                return Err(route.failed("its path holds an encoded `..`, which could leave the provider's prefix"));
            }
            if let Some(base) = &provider.base_url {
                route.target = beneath(base, below, url.query());
            }
        }
        Ok(route)
    }

    pub fn is_rewritten(&self) -> bool {
        self.provider.is_some_and(|provider| provider.base_url.is_some())
    }

    pub fn timeout(&self) -> Option<Duration> {
        self.provider?.timeout_ms.map(Duration::from_millis)
    }

    pub fn attempts(&self) -> Option<u32> {
        self.provider?.attempts
    }

    pub fn failed(&self, cause: impl Into<String>) -> FetchError {
        match self.provider {
            Some(provider) => FetchError::failed(&self.asked, format!("provider {}: {}", provider.name, cause.into())),
            None => FetchError::failed(&self.asked, cause),
        }
    }

    /// The token of the person's login, if the provider uses one.
    pub async fn token(&self, refused: Option<String>, gate: &dyn Gate) -> Result<Option<String>, FetchError> {
        let Some(provider) = self.provider.filter(|provider| provider.oauth.is_some()) else { return Ok(None) };
        gate.token(provider, refused).await.map(Some).map_err(|cause| self.failed(cause.to_string()))
    }

    /// Adds the provider's headers, replacing the tool's own of the same name. Returns their values, concatenated.
    pub async fn add_headers(
        &self,
        headers: &mut HeaderMap,
        token: Option<&str>,
        gate: &dyn Gate,
    ) -> Result<Vec<u8>, FetchError> {
        let (mut added, mut values) = (Vec::new(), Vec::new());
        for (name, template) in self.provider.map_or(&[][..], |provider| &provider.headers) {
            values.push((name.as_str(), gate.render(template).await.map_err(|cause| self.failed(cause.to_string()))?));
        }
        values.extend(token.map(|token| ("authorization", format!("Bearer {token}"))));
        for (name, value) in values {
            let (Ok(name), Ok(mut value)) = (HeaderName::try_from(name), HeaderValue::try_from(value.trim())) else {
                return Err(self.failed(format!("the header {name:?} holds a character that HTTP does not allow")));
            };
            value.set_sensitive(true);
            added.extend_from_slice(value.as_bytes());
            headers.insert(name, value);
        }
        Ok(added)
    }

    /// Turns links into the base URL back into the tool's URLs, so that redirects and next pages take this route too.
    pub fn hide_base_url(&self, headers: &mut HeaderMap) {
        let Some((provider, base)) = self.provider.and_then(|provider| Some((provider, provider.base_url.as_ref()?)))
        else {
            return;
        };
        let translate = |reference: &str| {
            let Ok(mut url) = self.target.join(reference) else { return reference.to_owned() };
            _ = (url.set_username(""), url.set_password(None));
            match path_below(base, &url) {
                Some(below) => beneath(&provider.prefix, below, url.query()).into(),
                None if url.origin() == base.origin() => url.into(),
                None => reference.to_owned(),
            }
        };
        for (name, value) in headers.iter_mut() {
            let Ok(text) = str::from_utf8(value.as_bytes()) else { continue };
            let translated: String = match *name {
                header::LOCATION | header::CONTENT_LOCATION => translate(text),
                header::LINK => (text.split_inclusive('>'))
                    .map(|part| match part.strip_suffix('>').and_then(|part| part.rsplit_once('<')) {
                        Some((before, reference)) => format!("{before}<{}>", translate(reference)),
                        None => part.to_owned(),
                    })
                    .collect(),
                _ => continue,
            };
            if let Ok(translated) = HeaderValue::try_from(translated) {
                *value = translated;
            }
        }
    }
}

/// The rest of `url`'s path, empty or starting with `/`, if `url` is at or below `prefix`.
/// Parsing has already resolved `.` and `..`, also in their percent-encoded forms.
fn path_below<'a>(prefix: &Url, url: &'a Url) -> Option<&'a str> {
    let below = url.path().strip_prefix(prefix.path().trim_end_matches('/'))?;
    (prefix.origin() == url.origin() && (below.is_empty() || below.starts_with('/'))).then_some(below)
}

fn beneath(base: &Url, below: &str, query: Option<&str>) -> Url {
    let mut url = base.clone();
    url.set_path(&format!("{}{below}", base.path().trim_end_matches('/')));
    url.set_query(query);
    url
}

/// Some servers read `..%2f` or `..;` as a step upward.
fn hides_parent_segment(path: &str) -> bool {
    let decoded: Vec<u8> = percent_decode_str(path).collect();
    decoded.split(|byte| b"/\\;".contains(byte)).any(|segment| segment == b"..")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Where `url` is sent with the provider's headers, if it is.
    fn target(url: &str) -> Option<Url> {
        let providers = [Provider {
            name: "p".into(),
            prefix: "https://api.test/v1".parse().unwrap(),
            base_url: Some("http://inner.test:81/base/".parse().unwrap()),
            headers: Vec::new(),
            timeout_ms: None,
            attempts: None,
            oauth: None,
        }];
        Route::find(&providers, &url.parse().ok()?).ok().filter(Route::is_rewritten).map(|route| route.target)
    }

    #[test]
    fn a_prefix_matches_whole_segments_of_one_origin() {
        assert_eq!(
            target("https://API.test:443/v1/a%2Fb?q=1").unwrap().as_str(),
            "http://inner.test:81/base/a%2Fb?q=1"
        );
        assert_eq!(target("https://api.test/v1").unwrap().as_str(), "http://inner.test:81/base");
        for url in [
            "https://api.test/v10",
            "https://api.test/v1/../admin",
            "https://api.test/v1/%2e%2E/admin",
            "https://api.test/v1/..%2fadmin",
            "https://api.test/v1/..;/admin",
            "http://api.test/v1/",
            "https://api.test:444/v1/",
            "https://api.test.other.test/v1/",
            "https://api.test@other.test/v1/",
        ] {
            assert_eq!(target(url), None, "{url}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_path_leaves_the_base_url(rest in r"(/|\\|\.\.|%2e|%2f|@|:|\?|#|x|other\.test){0,8}") {
            if let Some(target) = target(&format!("https://api.test/v1/{rest}")) {
                prop_assert!(target.as_str().starts_with("http://inner.test:81/base/"), "{target}");
            }
        }
    }
}
