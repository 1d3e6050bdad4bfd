//! Whether to reach the API server through a proxy. The rules are kubectl's, which are those of Go's `net/http`.

use std::net::IpAddr;

use http::Uri;
use ipnet::IpNet;

use super::Error;

/// `configured` is the kubeconfig's `proxy-url`, which no variable overrides.
pub(super) fn choose(
    server: &Uri,
    configured: Option<&str>,
    environment: impl Fn(&str) -> Option<String>,
) -> Result<Option<Uri>, Error> {
    if let Some(url) = configured.filter(|url| !url.is_empty()) {
        return parse(url, "the kubeconfig's proxy-url").map(Some);
    }
    let variable =
        |name: &str| [name, &name.to_lowercase()].into_iter().filter_map(&environment).find(|value| !value.is_empty());
    let (name, default_port) =
        if server.scheme_str() == Some("http") { ("HTTP_PROXY", 80) } else { ("HTTPS_PROXY", 443) };
    let Some(url) = variable(name) else { return Ok(None) };

    let host = server.host().unwrap_or_default().trim_matches(['[', ']']).to_lowercase();
    let port = server.port_u16().unwrap_or(default_port);
    let is_loopback = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.to_canonical().is_loopback());
    let exceptions = variable("NO_PROXY").unwrap_or_default().to_lowercase();
    if is_loopback || exceptions.split(',').any(|entry| exempts(entry.trim(), &host, port)) {
        return Ok(None);
    }
    parse(&url, name).map(Some)
}

/// The error leaves out the URL, which may hold a password.
fn parse(url: &str, source: &str) -> Result<Uri, Error> {
    let url = if url.contains("://") { url.to_owned() } else { format!("http://{url}") };
    let parsed = url.parse::<Uri>().ok();
    parsed
        .filter(|url| matches!(url.scheme_str(), Some("http" | "https" | "socks5" | "socks5h")))
        .ok_or_else(|| Error::Configuration(format!("{source} is not an http, https or socks5 URL")))
}

/// Whether one entry of `NO_PROXY` covers the server. An entry that makes no sense covers nothing.
fn exempts(entry: &str, host: &str, port: u16) -> bool {
    let address = host.parse::<IpAddr>().ok();
    if entry == "*" {
        return true;
    }
    if let Ok(network) = entry.parse::<IpNet>() {
        return address.is_some_and(|address| network.contains(&address));
    }
    let name = match entry.rsplit_once(':') {
        Some((name, stated)) if entry.parse::<IpAddr>().is_err() => {
            if stated.parse() != Ok(port) {
                return false;
            }
            name.trim_matches(['[', ']'])
        }
        _ => entry,
    };
    if address.is_some() {
        return name.parse().ok() == address;
    }
    match name.strip_prefix("*.").or_else(|| name.strip_prefix('.')) {
        Some(parent) => host.ends_with(&format!(".{parent}")),
        None => !name.is_empty() && (host == name || host.ends_with(&format!(".{name}"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(server: &str, configured: Option<&str>, no_proxy: &str) -> Option<String> {
        let environment = |name: &str| match name {
            "https_proxy" => Some("proxy.example:3128".to_owned()),
            "NO_PROXY" => Some(no_proxy.to_owned()),
            _ => None,
        };
        choose(&server.parse().unwrap(), configured, environment).unwrap().map(|url| url.to_string())
    }

    #[test]
    fn no_proxy_is_read_as_go_reads_it() {
        for (server, no_proxy, is_direct) in [
            ("api.corp.example", "", false),
            ("api.corp.example", "other.example,", false),
            ("api.corp.example", " , <local>,10.0.0.0/33, CORP.example ,", true),
            ("api.corp.example", "a.example,*", true),
            ("api.corp.example", "orp.example", false),
            ("api.corp.example", "*.corp.example", true),
            ("corp.example", ".corp.example", false),
            ("corp.example", "corp.example:443", true),
            ("corp.example:6443", "corp.example:443", false),
            ("192.0.2.7:6443", "192.0.2.0/24", true),
            ("192.0.2.7:6443", "192.0.2.7:6443", true),
            ("192.0.2.7", "2.7", false),
            ("[2001:db8::1]", "2001:db8:0::1", true),
            ("[2001:db8::1]:6443", "[2001:db8::1]:6443", true),
            ("localhost:6443", "", true),
            ("127.0.0.2", "", true),
            ("[::1]:6443", "", true),
        ] {
            let expected = (!is_direct).then(|| "http://proxy.example:3128/".to_owned());
            assert_eq!(chosen(&format!("https://{server}"), None, no_proxy), expected, "{server} with {no_proxy:?}");
        }
    }

    #[test]
    fn the_kubeconfigs_proxy_outranks_every_variable() {
        let own = "socks5://own.example:1080/";
        assert_eq!(chosen("https://localhost", Some(own), "*").as_deref(), Some(own));
    }
}
