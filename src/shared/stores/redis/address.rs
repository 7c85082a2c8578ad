//! Where a Redis server is, and how to log in. None of it shows the password.

use std::fmt;
use std::net::IpAddr;

use anyhow::{Result, anyhow, bail, ensure};
use redis::io::tcp::TcpSettings;
use redis::{ConnectionAddr, ConnectionInfo, IntoConnectionInfo};

#[derive(Clone)]
pub struct Address(ConnectionInfo);

impl Address {
    pub fn parse(text: &str) -> Result<Address> {
        // Neither the URL nor the parser's complaint is shown: both may hold the password.
        let malformed = || {
            anyhow!(
                "the store's URL is malformed; write redis://[[USER]:PASSWORD@]HOST[:PORT][/DB], \
                 with any of / ? # @ % in the password percent-encoded, or unix:///PATH"
            )
        };
        let url = redis::parse_redis_url(text).ok_or_else(malformed)?;
        ensure!(
            url.fragment() != Some("insecure"),
            "the store's certificate is always checked; leave out #insecure, and put its \
             authority's certificate in the file that SSL_CERT_FILE names"
        );
        let info = url.clone().into_connection_info().map_err(|_| malformed())?;
        let is_socket = matches!(info.addr(), ConnectionAddr::Unix(_));
        let mut login = info.redis_settings().clone().set_skip_set_lib_name();
        for (option, value) in url.query_pairs() {
            match &*option {
                "db" => {
                    let number = value.parse().map_err(|_| malformed())?;
                    ensure!(
                        login.db() == 0 || login.db() == number,
                        "the store's URL names two databases; leave out ?db="
                    );
                    login = login.set_db(number);
                }
                "user" | "pass" if is_socket => {}
                "protocol" => login = login.set_protocol(redis::ProtocolVersion::RESP2),
                _ => bail!(
                    "the store's URL has an option that dripfeed does not know; only ?db=N can \
                     follow redis://[[USER]:PASSWORD@]HOST[:PORT], and TLS is rediss://"
                ),
            }
        }
        let tcp = TcpSettings::default().set_nodelay(true);
        Ok(Address(info.set_redis_settings(login).set_tcp_settings(tcp)))
    }

    pub fn info(&self) -> ConnectionInfo {
        self.0.clone()
    }

    /// Whether the server is given by a name, and not by an IP address or a path.
    pub fn has_hostname(&self) -> bool {
        matches!(
            self.0.addr(),
            ConnectionAddr::Tcp(host, _) | ConnectionAddr::TcpTls { host, .. }
                if host.parse::<IpAddr>().is_err()
        )
    }

    /// Another node of the same cluster, given as `HOST:PORT`. No host means this one.
    pub fn of_node(&self, node: &str) -> Option<Address> {
        let (new_host, new_port) = node.rsplit_once(':')?;
        let mut address = self.0.addr().clone();
        let (ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. }) =
            &mut address
        else {
            return None;
        };
        *port = new_port.parse().ok()?;
        if !matches!(new_host, "" | "?") {
            *host = new_host.trim_matches(['[', ']']).into();
        }
        Some(Address(self.info().set_addr(address)))
    }

    /// A server that does not know AUTH repeats its arguments in the error.
    pub fn redact(&self, message: &str) -> String {
        match self.0.redis_settings().password() {
            Some(password) if !password.is_empty() => message.replace(password, "***"),
            _ => message.into(),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let (address, db) = (self.0.addr(), self.0.redis_settings().db());
        match address {
            ConnectionAddr::Unix(_) => write!(formatter, "unix://{address}?db={db}"),
            ConnectionAddr::TcpTls { .. } => write!(formatter, "rediss://{address}/{db}"),
            _ => write!(formatter, "redis://{address}/{db}"),
        }
    }
}
