//! Buckets in Redis or Valkey: a key each, replaced by compare-and-swap.

use std::cell::RefCell;
use std::fmt;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use redis::io::tcp::TcpSettings;
use redis::{
    Client, Commands, Connection, ConnectionAddr, IntoConnectionInfo, RedisResult, Script,
};

use super::format::Stamp;
use super::place::{Slot, Unreachable};
use crate::text;

const PREFIX: &str = "dripfeed:bucket:";
const TIMEOUT: Duration = Duration::from_secs(2);
/// A bucket that must outlast this is kept with no expiry.
const LONGEST_EXPIRY: Duration = Duration::from_secs(50 * 365 * 86400);

const SWAP: &str = "
if (redis.call('GET', KEYS[1]) or '') ~= ARGV[1] then return 0 end
redis.call('SET', KEYS[1], ARGV[2])
if ARGV[3] ~= '' then redis.call('PEXPIRE', KEYS[1], ARGV[3]) end
return 1";

#[derive(Clone)]
pub struct Server {
    client: Rc<Client>,
    connection: Rc<RefCell<Option<Connection>>>,
}

impl Server {
    pub fn parse(url: &str) -> Result<Server> {
        // Neither the URL nor the parser's complaint is shown: both may hold the password.
        let malformed = |_| {
            anyhow!(
                "the store's URL is malformed; write redis://[[USER]:PASSWORD@]HOST[:PORT][/DB], \
                 with any of / ? # @ % in the password percent-encoded"
            )
        };
        let info = url.into_connection_info().map_err(malformed)?;
        let info = info.set_tcp_settings(TcpSettings::default().set_nodelay(true));
        Ok(Server {
            client: Client::open(info).map_err(malformed)?.into(),
            connection: Rc::default(),
        })
    }

    pub fn slot(&self, name: &str) -> RedisSlot {
        self.slot_at(format!("{PREFIX}{name}").into_bytes())
    }

    pub fn slots(&self) -> Result<Vec<RedisSlot>> {
        let mut keys: Vec<Vec<u8>> =
            self.call(|connection| connection.scan_match(format!("{PREFIX}*"))?.collect())?;
        keys.sort();
        keys.dedup();
        Ok(keys.into_iter().map(|key| self.slot_at(key)).collect())
    }

    fn slot_at(&self, key: Vec<u8>) -> RedisSlot {
        RedisSlot { server: self.clone(), key, loaded: Vec::new(), swap: Script::new(SWAP) }
    }

    fn connect(&self) -> RedisResult<Connection> {
        let connection = self.client.get_connection_with_timeout(TIMEOUT)?;
        connection.set_read_timeout(Some(TIMEOUT))?;
        connection.set_write_timeout(Some(TIMEOUT))?;
        Ok(connection)
    }

    /// After any error the connection is dropped, because a late reply may still be on its way.
    fn call<T>(&self, request: impl FnOnce(&mut Connection) -> RedisResult<T>) -> Result<T> {
        let attempt = || -> RedisResult<T> {
            let mut connection = self.connection.take().map_or_else(|| self.connect(), Ok)?;
            let reply = request(&mut connection)?;
            self.connection.replace(Some(connection));
            Ok(reply)
        };
        attempt().map_err(|error| {
            Unreachable(format!("cannot use the store {self}: {}", self.redact(&error))).into()
        })
    }

    /// A server that does not know AUTH repeats its arguments in the error.
    fn redact(&self, error: &redis::RedisError) -> String {
        if error.is_timeout() {
            return format!("no answer within {}", text::span(TIMEOUT));
        }
        let message = error.to_string();
        let password = self.client.get_connection_info().redis_settings().password();
        let password = password.filter(|password| !password.is_empty());
        let message = password.map_or(message.clone(), |password| message.replace(password, "***"));
        text::printable(message.as_bytes())
    }
}

impl fmt::Display for Server {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let info = self.client.get_connection_info();
        let secure = if matches!(info.addr(), ConnectionAddr::TcpTls { .. }) { "s" } else { "" };
        write!(formatter, "redis{secure}://{}/{}", info.addr(), info.redis_settings().db())
    }
}

pub struct RedisSlot {
    server: Server,
    key: Vec<u8>,
    loaded: Vec<u8>,
    swap: Script,
}

impl Slot for RedisSlot {
    fn load(&mut self) -> Result<(Option<Vec<u8>>, Stamp)> {
        let (state, (seconds, micros)): (Option<Vec<u8>>, (u64, u64)) = self
            .server
            .call(|connection| redis::pipe().get(&self.key).cmd("TIME").query(connection))?;
        self.loaded = state.clone().unwrap_or_default();
        let wall = seconds.saturating_mul(1_000_000).saturating_add(micros).saturating_mul(1000);
        Ok((state, Stamp { wall, ..Stamp::default() }))
    }

    fn save(&mut self, bytes: &[u8], keep_for: Duration) -> Result<bool> {
        let expiry = (keep_for < LONGEST_EXPIRY).then(|| (keep_for.as_millis() + 2).to_string());
        let mut swap = self.swap.key(&self.key);
        swap.arg(&self.loaded).arg(bytes).arg(expiry.unwrap_or_default());
        self.server.call(|connection| swap.invoke(connection))
    }

    fn leave(&mut self, _expired: bool) {}

    fn location(&self) -> String {
        format!("the key {} in {}", text::shell_word(&self.key), self.server)
    }

    fn turn(&self) -> Duration {
        Duration::from_millis(5)
    }
}
