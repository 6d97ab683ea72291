/** The real script, reading its time from two keys, and with no key expiring by the machine's clock meanwhile. */
export function onTestTime({ SCRIPT }) {
  return {
    SCRIPT: SCRIPT.replace("redis.call('TIME')", "redis.call('MGET', 'seconds', 'micros')")
      .replace('+ LINGER_MS)', '+ 3600000)')
      .replace(/redis\.call\('PEXPIRE', replicasKey.*/, ''),
  };
}
