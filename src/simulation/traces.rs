//! What follows the first line of an event, in the shapes that Java, Python and Go print.

pub const TRACES: [&str; 6] = [
    "",
    "java.lang.IllegalStateException: no stock\n\
     \tat shop.Cart.add(Cart.java:41)\n\
     \tat java.base/java.lang.Thread.run(Thread.java:840)\n\
     \tSuppressed: java.io.IOException: closed\n\
     \t\t... 2 more\n\
     Caused by: shop.Store$StaleError: held since 2027-01-02 05:00:00\n\
     \tat shop.Store.take(Store.java:7)\n\
     \t... 2 more\n\
     \n",
    "shop.QueryException: cannot run\n\
     SELECT *\n\
     FROM stock\n\
     \tat shop.Store.query(Store.java:19)\n",
    "Traceback (most recent call last):\n  \
       File \"shop.py\", line 4, in add\n    \
         stock[item]\n    \
         ~~~~~^^^^^^\n\
     KeyError: 'pen'\n\
     \n\
     During handling of the above exception, another exception occurred:\n\
     \n\
     Traceback (most recent call last):\n  \
       File \"shop.py\", line 6, in add\n\
     shop.SoldOut\n",
    "  + Exception Group Traceback (most recent call last):\n  \
       |   File \"shop.py\", line 10, in <module>\n  \
       | ExceptionGroup: orders (1 sub-exception)\n  \
       +-+---------------- 1 ----------------\n    \
         | ValueError: 1\n    \
         +------------------------------------\n",
    "goroutine 6 [running]:\n\
     net/http.(*conn).serve.func1()\n\
     \t/usr/lib/go/src/net/http/server.go:1850 +0xbf\n\
     panic({0x4a2f40, 0x5325b0})\n\
     \t/usr/lib/go/src/runtime/panic.go:884 +0x212\n\
     main.(*cart).add(0x0?, {0x0, 0x0})\n\
     \t/shop/cart.go:4 +0x3d\n\
     created by main.main\n\
     \t/shop/main.go:6 +0x7b\n\
     \n\
     goroutine 1 [sleep]:\n\
     main.main()\n\
     \t/shop/main.go:6 +0x85\n\
     exit status 2\n",
];
