"""Prints made-up requests as JSON lines: those of the last two hours, and then more as time passes."""

import json
import math
import random
import time

at = time.time() - 7200
while True:
    at += random.expovariate(6 + 2 * math.sin(at / 900))
    if (ahead := at - time.time()) > 0:
        time.sleep(ahead)
    failing = at % 3600 < 420
    paying = random.random() < 0.05
    request = {
        "at": round(at * 1000),
        "user_id": int(random.triangular(1, 3000, 1)),
        "country": random.choices(["US", "DE", "BR", "JP", None], [8, 4, 3, 2, 1])[0],
        "device": random.choices(["phone", "laptop", "tablet"], [6, 3, 1])[0],
        "path": "/pay" if paying else "/",
        "status": 500 if random.random() < (0.12 if failing else 0.01) else 200,
        "paid": round(random.uniform(5, 80), 2) if paying else None,
    }
    print(json.dumps(request), flush=True)
