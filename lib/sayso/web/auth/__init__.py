"""Who a request is from: keys, cookies, JWTs, and the check against forged requests."""
