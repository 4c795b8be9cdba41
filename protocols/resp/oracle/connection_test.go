package oracle

func init() {
	leaveOut("the parent package's conversations, which also run against Redis, cover it",
		"subscribe psubscribe ssubscribe unsubscribe punsubscribe sunsubscribe publish spublish pubsub "+
			"hello auth quit reset client config acl module role wait cluster readonly readwrite asking")
	leaveOut("its reply describes this server",
		"info command time monitor slowlog latency save bgsave lastsave bgrewriteaof waitaof shutdown")
	register(family{
		name: "transactions",
		words: map[string]word{
			"guarded": keysNamed("g1", "g2", "g3"),
		},
		templates: []string{
			"(PING [{value}] | ECHO {value})",
			"WATCH {guarded}... ; [" + change + " ;] MULTI ; (" + change + " ;)... EXEC",
			"WATCH {guarded}... ; " + change + " ; UNWATCH ; MULTI ; PING ; (EXEC | DISCARD)",
			"MULTI ; (" + change + " ;)... [(nosuch | GET | MULTI | WATCH {guarded}) ;] (" + change + " ;)... EXEC",
			"(EXEC | DISCARD)",
		},
	})
}

const change = "(SET {guarded} (1 | x) [NX] | INCR {guarded} | DEL {guarded}... | GET {guarded} | RPUSH {guarded} a | " +
	"BLPOP {guarded} nosuch 0.001 | RENAME {guarded} {guarded} | EXPIRE {guarded} (0 | 100000) | PERSIST {guarded} | SELECT {db} | DBSIZE)"
