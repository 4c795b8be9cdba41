-- Each line is a script, whose reply must be the same as Redis's.
return {KEYS, ARGV}
return {redis.call('SET', KEYS[1], ARGV[1]), redis.call('GET', KEYS[1]), redis.call('INCR', 'undeclared:' .. ARGV[1])}
return {redis.call('GET', 'missing') == false, redis.call('MGET', 'missing', KEYS[1]), redis.call('LPOP', 'missing', 2) == false, redis.call('BLPOP', 'missing', 0) == false}
redis.call('ZADD', 'z', 1.5, 'a', 7368171900932096, 'b') return {type(redis.call('ZSCORE', 'z', 'a')), redis.call('ZRANGE', 'z', 0, -1, 'WITHSCORES')}
redis.call('RPUSH', 'numbers', 0.1, 1e15, 1e18, 1e19, 1.5e300, 1e-5, 1e-7, -3, 1 / 0, 1234567.1234567, 2 ^ 53, 1 / 3) return redis.call('LRANGE', 'numbers', 0, -1)
local t = {} for i = 1, 7000 do t[i] = i end return redis.call('RPUSH', 'long', unpack(t))
redis.call('HSET', 'h', 'f', 'v') redis.call('SADD', 's', 'm') return {redis.call('HGETALL', 'h'), redis.call('SMEMBERS', 's'), redis.call('TYPE', 'h').ok}
redis.setresp(3) return {redis.call('HGETALL', 'h'), redis.call('SMEMBERS', 's'), redis.call('ZSCORE', 'z', 'a'), redis.call('ZRANGE', 'z', 0, 0, 'WITHSCORES'), redis.call('HGETALL', 'h').map.f, redis.call('GET', 'missing') == nil, false}
redis.setresp(3) return redis.call('INFO', 'server').verbatim_string.format
return {{double = 1.5}, {map = {a = 1}}, {set = {a = true}}, {big_number = '12\n3'}, {verbatim_string = {format = 'md', string = 'text'}}, {double = 'no'}, {ok = 'a\r\nb'}}
return redis.call('INCR', 'h')
return redis.pcall('INCR', 'h')
return {pcall(redis.call, 'INCR', 'h')}
return {xpcall(function() redis.call('INCR', 'h') end, function(e) return e.err end)}
redis.call('SET', 'kept', 1) redis.call('INCR', 'h')
return redis.call('GET', 'kept')
redis.call('SELECT', 1) return {redis.call('GET', 'kept'), redis.call('DBSIZE')}
return redis.call('EXISTS', 'kept')
redis.call('SET', 'brief', 1, 'PX', 1) for i = 1, 300000 do end return redis.call('GETDEL', 'brief')
redis.call('SELECT', 2) redis.call('SET', '', '') return {redis.call('KEYS', '*'), redis.call('SCAN', 0, 'MATCH', '*')}
return redis.call()
return redis.pcall()
return redis.call('nosuch')
return redis.call('get')
return redis.call('config', 'nosuch')
return redis.call('get', {})
return redis.pcall('get', nil)
return redis.call('multi')
return redis.call('eval', 'return 1', 0)
return redis.call('subscribe', 'c')
return redis.call('publish', 'c', 'm')
return {redis.error_reply('word'), redis.error_reply('-MY own'), redis.error_reply(''), redis.error_reply(1), redis.status_reply('fine'), redis.status_reply()}
return {err = 'bare'}
return {redis.sha1hex(''), redis.sha1hex(12)}
return redis.sha1hex()
return {redis.LOG_DEBUG, redis.LOG_VERBOSE, redis.LOG_NOTICE, redis.LOG_WARNING, redis.REPL_NONE, redis.REPL_AOF, redis.REPL_REPLICA, redis.REPL_SLAVE, redis.REPL_ALL, bit.rshift(redis.REDIS_VERSION_NUM, 8), redis.REDIS_VERSION:sub(1, 4)}
return {redis.replicate_commands(), redis.breakpoint(), select('#', redis.debug('x')), select('#', redis.log(redis.LOG_DEBUG, 'a', 1)), select('#', redis.set_repl(redis.REPL_ALL))}
return redis.log(1)
return redis.log('a', 'b')
return redis.log(9, 'b')
return redis.setresp(4)
return redis.setresp()
return redis.set_repl(9)
return redis.acl_check_cmd('get', 'k')
return redis.acl_check_cmd('nosuch')
return redis.register_function
