/**
 * Pays the order, or follows the payment that already has it. Call it on every click: calls for
 * an order that this page is already paying share the first one's options and outcome.
 * @param {OrderOptions & PaymentOptions} options
 * @returns {Promise<Payment>} Completed, or held for a manual capture. Rejects with a `PayonceError`.
 */
export function pay(options: OrderOptions & PaymentOptions): Promise<Payment>;
/**
 * Call it when the page loads: after a reload or a challenge, it waits for the payment's outcome.
 * It never starts a payment, and never leaves the page.
 * @param {OrderOptions} options
 * @returns {Promise<Payment | null>} As `pay`, or null if the order is waiting to be paid.
 */
export function resume(options: OrderOptions): Promise<Payment | null>;
/**
 * Gives up a payment that is waiting for a challenge, so that the buyer can pay another way.
 * @param {OrderOptions} options
 * @returns {Promise<Payment | null>} The payment once it has ended, or null if none was waiting.
 */
export function abandon(options: OrderOptions): Promise<Payment | null>;
export class PayonceError extends Error {
    /** @param {{ code: string, detail: string, status?: number, payment?: Payment, paymentId?: string }} problem */
    constructor(problem: {
        code: string;
        detail: string;
        status?: number;
        payment?: Payment;
        paymentId?: string;
    });
    /** The API's `code`, or `unreachable`: the outcome is unknown, and paying again is safe. */
    code: string;
    status: number | undefined;
    /** With `payment_failed`. Its `failure` says why. */
    payment: Payment | undefined;
    paymentId: string | undefined;
}
export type Payment = {
    paymentId: string;
    orderId: string;
    status: "AUTHORIZING" | "UNKNOWN" | "REQUIRES_ACTION" | "AUTHORIZED" | "CAPTURED" | "VOIDED" | "REFUNDED" | "FAILED";
    sagaState: "STARTED" | "ORDER_CREATED" | "PAYMENT_AUTHORIZED" | "INVENTORY_RESERVED" | "COMPLETED" | "FAILED" | "COMPENSATING" | "COMPENSATED";
    /**
     * In minor units.
     */
    amount: number;
    currency: string;
    capturedAmount: number;
    refundedAmount: number;
    disputedAmount?: number | undefined;
    provider: string;
    pgPaymentId: string | null;
    failure: Failure | null;
    nextAction: NextAction | null;
    capture?: "manual" | "automatic" | undefined;
    description?: string | undefined;
    createdAt: string;
};
export type Failure = {
    source: "provider" | "step" | "gateway";
    code: string;
    providerCode: string | null;
    step: string | null;
    message: string;
};
export type NextAction = {
    type: "redirect";
    url: string;
    expiresAt: string;
};
export type OrderOptions = {
    orderId: string;
    /**
     * From your server's `PUT /orders/{orderId}`.
     */
    clientSecret: string;
    /**
     * The gateway. By default, where this module came from.
     */
    baseUrl?: string | undefined;
    /**
     * Called with each state that is seen.
     */
    onUpdate?: ((payment: Payment) => void) | undefined;
    /**
     * Stops the waiting, not the payment.
     */
    signal?: AbortSignal | undefined;
    /**
     * Milliseconds to keep trying a gateway that is away: 30,000.
     */
    retryFor?: number | undefined;
};
export type PaymentOptions = {
    paymentMethodToken: string;
    provider?: string | undefined;
    /**
     * Where the buyer returns after a challenge. By default, this page.
     */
    returnUrl?: string | undefined;
    /**
     * Shows a challenge. By default, goes there.
     */
    onAction?: ((action: NextAction) => void) | undefined;
};
