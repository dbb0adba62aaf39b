"""Every replica reports a gauge's whole value, and only its own part of a counter."""


def rate(counter: str, by: str) -> str:
    return f"sum by ({by}) (rate(sendtrail_{counter}[$__rate_interval]))"


def rise(counter: str, window: str) -> str:
    return f"sum(increase(sendtrail_{counter}[{window}]))"


def gauge(name: str, by: str = "") -> str:
    return f"max by ({by}) (sendtrail_{name})" if by else f"max(sendtrail_{name})"


def quantile(share: float, histogram: str, by: str = "le") -> str:
    return f"histogram_quantile({share}, {rate(f'{histogram}_bucket', by)})"
