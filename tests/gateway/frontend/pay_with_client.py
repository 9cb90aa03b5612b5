"""Pays and refunds an order through a client that was generated from the OpenAPI document."""

import sys

from client import AuthenticatedClient
from client.api.orders import put_order
from client.api.payments import checkout
from client.api.refunds import refund_payment
from client.models import CheckoutBody, OrderBody, PaymentStatus, RefundBody, RefundStatus

url, key = sys.argv[1:]
server = AuthenticatedClient(base_url=url, token=key, raise_on_unexpected_status=True)
order = put_order.sync("generated", client=server, body=OrderBody(amount=19900, currency="KRW"))

page = AuthenticatedClient(base_url=url, token=order.client_secret)
body = CheckoutBody(order_id="generated", payment_method_token="tok_ok")
payment = checkout.sync(client=page, idempotency_key="first", body=body)
assert payment.status is PaymentStatus.CAPTURED, payment

problem = checkout.sync(client=page, idempotency_key="second", body=body)
assert (problem.code, problem.payment_id) == ("order_already_paid", payment.payment_id), problem

refund = refund_payment.sync(
    payment.payment_id, client=server, idempotency_key="refund", body=RefundBody(amount=900)
)
assert refund.status is RefundStatus.SUCCEEDED, refund
