//! The nodes of a Redis Cluster.
//!
//! The `redis` crate's cluster client is not used. It connects to every node in turn before its
//! first command, which each `take` would have to wait for, and it needs more permissions.

use redis::{Cmd, RedisResult};

use super::address::Address;
use super::socket::Socket;

pub struct Node {
    pub address: Address,
    /// Whether it has a share of the keys. A replica has only a copy of one.
    pub is_primary: bool,
}

/// Asks for the listing that `parse` reads. A server that is not part of a cluster refuses.
pub fn list_nodes() -> Cmd {
    redis::cmd("CLUSTER").arg("NODES").take()
}

/// The nodes that `socket`'s server knows of: none if it is not part of a cluster.
pub fn nodes(socket: &mut Socket) -> RedisResult<Vec<Node>> {
    match socket.query::<String>(&list_nodes()) {
        Err(refusal) if refusal.code().is_some() => Ok(Vec::new()),
        listing => Ok(parse(&listing?, &socket.address)),
    }
}

/// `listing` came from the node at `source`.
///
/// A certificate usually names either hosts or IP addresses, so the nodes are named in the same way
/// as `source`, as far as they announce hostnames.
pub fn parse(listing: &str, source: &Address) -> Vec<Node> {
    // A line is: ID IP:PORT@BUS[,HOSTNAME[,MORE]] FLAGS PRIMARY PING PONG EPOCH LINK SLOTS…
    let node = |line: &str| {
        let fields: Vec<_> = line.split(' ').collect();
        let (ip_and_port, rest) = fields.get(1)?.split_once('@')?;
        let (ip, port) = ip_and_port.rsplit_once(':')?;
        let hostname = rest.split(',').nth(1).filter(|it| !it.is_empty() && source.has_hostname());
        let address = source.of_node(&format!("{}:{port}", hostname.unwrap_or(ip)))?;
        Some(Node { address, is_primary: fields.len() > 8 })
    };
    listing.lines().filter_map(node).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nodes_are_named_as_the_user_named_the_first() {
        let listing = "a 10.0.0.1:1@11,one.example,shard-id=9 myself,master - 0 0 1 connected 0-99\n\
                       b 10.0.0.2:2@12,,shard-id=9 slave a 0 0 1 connected\n\
                       c :3@13 master - 0 0 2 connected 100-16383\n";
        let from = |url| {
            let nodes = parse(listing, &Address::parse(url).unwrap());
            let words = nodes.iter().map(|node| format!("{} {}", node.address, node.is_primary));
            words.collect::<Vec<_>>().join(", ")
        };
        assert_eq!(
            from("rediss://host"),
            "rediss://one.example:1/0 true, rediss://10.0.0.2:2/0 false, rediss://host:3/0 true"
        );
        assert_eq!(
            from("redis://10.0.0.9"),
            "redis://10.0.0.1:1/0 true, redis://10.0.0.2:2/0 false, redis://10.0.0.9:3/0 true"
        );
    }
}
