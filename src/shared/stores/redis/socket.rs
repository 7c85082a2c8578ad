//! One open connection to one Redis server.

use std::time::Duration;

use redis::{Client, Cmd, Connection, FromRedisValue, Pipeline, RedisResult, Value};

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

    pub fn query<T: FromRedisValue>(&mut self, command: &Cmd) -> RedisResult<T> {
        self.send(&command.get_packed_command())?;
        Ok(redis::from_redis_value(self.connection.recv_response()?.extract_error()?)?)
    }

    /// The replies come as a list, with any refusals in it. `Pipeline::query` is not used, since
    /// after a failed read it waits out the timeout for each remaining reply.
    pub fn query_all<T: FromRedisValue>(&mut self, commands: &Pipeline) -> RedisResult<T> {
        self.send(&commands.get_packed_pipeline())?;
        let replies = (0..commands.len()).map(|_| self.connection.recv_response());
        Ok(redis::from_redis_value(Value::Array(replies.collect::<RedisResult<_>>()?))?)
    }

    /// Sends a command whose result does not matter, without waiting for its reply.
    pub fn post(&mut self, command: &Cmd) -> RedisResult<()> {
        self.unread += 1;
        self.connection.send_packed_command(&command.get_packed_command())
    }

    /// Earlier replies are skipped after sending, so that they cost no round trip.
    fn send(&mut self, commands: &[u8]) -> RedisResult<()> {
        self.connection.send_packed_command(commands)?;
        (0..std::mem::take(&mut self.unread))
            .try_for_each(|_| self.connection.recv_response().map(drop))
    }
}
