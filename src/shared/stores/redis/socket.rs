//! One open connection to one Redis server.

use std::time::Duration;

use redis::{Client, Cmd, Connection, FromRedisValue, Pipeline, RedisResult};

use super::address::Address;

pub const TIMEOUT: Duration = Duration::from_secs(2);

pub struct Socket {
    pub address: Address,
    connection: Connection,
    /// Replies on their way that nobody is waiting for.
    unread: usize,
}

impl Socket {
    pub fn connect(address: Address) -> RedisResult<Socket> {
        let connection = Client::open(address.info())?.get_connection_with_timeout(TIMEOUT)?;
        connection.set_read_timeout(Some(TIMEOUT))?;
        connection.set_write_timeout(Some(TIMEOUT))?;
        Ok(Socket { address, connection, unread: 0 })
    }

    /// The command is sent before earlier replies are read, so they cost no round trip.
    pub fn query<T: FromRedisValue>(&mut self, command: &Cmd) -> RedisResult<T> {
        self.connection.send_packed_command(&command.get_packed_command())?;
        self.skip_unread()?;
        Ok(redis::from_redis_value(self.connection.recv_response()?.extract_error()?)?)
    }

    pub fn query_all<T: FromRedisValue>(&mut self, commands: &Pipeline) -> RedisResult<T> {
        self.skip_unread()?;
        commands.query(&mut self.connection)
    }

    /// Sends a command whose result does not matter, without waiting for its reply.
    pub fn post(&mut self, command: &Cmd) -> RedisResult<()> {
        self.unread += 1;
        self.connection.send_packed_command(&command.get_packed_command())
    }

    fn skip_unread(&mut self) -> RedisResult<()> {
        (0..std::mem::take(&mut self.unread))
            .try_for_each(|_| self.connection.recv_response().map(drop))
    }
}
