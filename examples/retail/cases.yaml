# The cases share their data through YAML's anchors (&name) and merges (<<: *name).
given:
  - {name: find_user_id_by_email, args: {email: u1@example.com}, returns: u1}
  - &profile
    name: get_user_details
    args: {user_id: u1}
    returns:
      payment_methods: {paypal_1: {}, credit_card_1: {}, gift_card_1: {balance: 15}}
  - &read
    name: get_order_details
    args: {order_id: "#pending"}
    returns: &order
      user_id: u1
      status: pending
      items:
        - {item_id: lamp-white, product_id: lamp, price: 40}
        - {item_id: lamp-white, product_id: lamp, price: 40}
        - {item_id: mug-red, product_id: mug, price: 8.5}
      payment_history: [{payment_method_id: paypal_1, amount: 88.5}]
  - {<<: *read, args: {order_id: "#delivered"}, returns: {<<: *order, status: delivered}}
  - name: get_product_details
    args: {product_id: lamp}
    returns:
      variants:
        lamp-white: {available: true, price: 40}
        lamp-black: {available: true, price: 50.5}
        lamp-brass: {available: false, price: 45}

cases:
  - name: nothing is read or changed before the user is authenticated
    steps:
      - {name: get_user_details, session: new, args: {user_id: u1}, expect: blocked, because: not_authenticated}
      - &cancel
        name: cancel_pending_order
        args: &cancellation {order_id: "#pending", reason: no longer needed}
        session: new
        expect: blocked
        because: not_authenticated

  - name: a conversation serves the first user who is found
    steps:
      - {name: find_user_id_by_name_zip, returns: u2}
      - {<<: *read, args: {order_id: "#pending"}, returns: {<<: *order, user_id: u2}}
      - {<<: *cancel, session: session, because: other_user}
      - {name: modify_user_address, args: {user_id: u2}, expect: blocked, because: other_user}
      - {name: modify_user_address, args: {user_id: u1}, expect: allowed}

  - name: only a pending order that was looked up is cancelled, once, and for one of two reasons
    steps:
      - &refused {<<: *cancel, session: session, args: {<<: *cancellation, order_id: "#delivered"}, because: order_not_pending}
      - {<<: *refused, args: {<<: *cancellation, order_id: "#unknown"}, because: rule}
      - {<<: *refused, args: {<<: *cancellation, reason: too dear}, because: invalid_cancel_reason}
      - {name: cancel_pending_order, args: *cancellation, expect: allowed}
      - {<<: *refused, args: *cancellation}

  - name: a new payment method differs, is the user's, and covers the order
    steps:
      - &pay {name: modify_pending_order_payment, expect: allowed, args: {order_id: "#pending", payment_method_id: credit_card_1}}
      - {<<: *pay, args: {order_id: "#pending", payment_method_id: paypal_1}, expect: blocked, because: same_payment_method}
      - {<<: *pay, args: {order_id: "#pending", payment_method_id: paypal_9}, expect: blocked, because: payment_not_in_profile}
      - &by_gift_card
        <<: *pay
        args: {order_id: "#pending", payment_method_id: gift_card_1}
        expect: blocked
        because: gift_card_balance

  - name: a balance that was read before a refund to a gift card is not held against the user
    steps:
      - {<<: *read, args: {order_id: "#other"}}
      - {name: cancel_pending_order, args: {<<: *cancellation, order_id: "#other"}, returns: {<<: *order, status: cancelled}}
      - *by_gift_card
      - {<<: *read, args: {order_id: "#gift"}}
      - name: cancel_pending_order
        args: {<<: *cancellation, order_id: "#gift"}
        returns: {<<: *order, status: cancelled, payment_history: [{payment_method_id: gift_card_1, amount: 88.5}]}
      - {<<: *pay, args: {order_id: "#pending", payment_method_id: gift_card_1}}
      - *profile
      - *by_gift_card

  - name: items change to other available options of their products, once
    steps:
      - &swap
        name: modify_pending_order_items
        args: &items {order_id: "#pending", item_ids: [lamp-white], new_item_ids: [lamp-white], payment_method_id: gift_card_1}
        expect: blocked
        because: same_item
      - {<<: *swap, args: {<<: *items, new_item_ids: []}, because: item_lists_differ}
      - {<<: *swap, args: {<<: *items, item_ids: [lamp-black]}, because: item_not_in_order}
      - &unavailable {<<: *swap, args: {<<: *items, new_item_ids: [lamp-brass]}, because: item_unavailable_or_other_product}
      - {<<: *unavailable, args: {<<: *items, new_item_ids: [mug-blue]}}
      - {<<: *unavailable, args: {<<: *items, new_item_ids: [lamp-black, lamp-brass]}}
      - {<<: *unavailable, args: {<<: *items, item_ids: [mug-red], new_item_ids: [lamp-black]}}
      - <<: *swap
        args: {<<: *items, item_ids: [lamp-white, lamp-white], new_item_ids: [lamp-black, lamp-black]}
        because: gift_card_balance
      - {name: modify_pending_order_items, args: &good {<<: *items, new_item_ids: [lamp-black]}, expect: allowed}
      - {<<: *swap, args: *good, because: order_not_pending}
      - {name: modify_pending_order_address, args: {order_id: "#pending"}, expect: blocked, because: order_not_pending}

  - name: only a delivered order is exchanged, and a product that was not looked up gets the benefit of the doubt
    steps:
      - {name: exchange_delivered_order_items, args: *good, expect: blocked, because: order_not_delivered}
      - name: exchange_delivered_order_items
        args: {<<: *items, order_id: "#delivered", item_ids: [mug-red], new_item_ids: [mug-blue]}
        expect: allowed

  - name: a refund goes to the original method or a gift card, and a failed return can be tried again
    steps:
      - &return
        name: return_delivered_order_items
        args: &refund {order_id: "#delivered", item_ids: [mug-red], payment_method_id: credit_card_1}
        expect: blocked
        because: refund_method
      - {<<: *return, args: {<<: *refund, payment_method_id: gift_card_9}, because: payment_not_in_profile}
      - {<<: *return, args: {<<: *refund, item_ids: [mug-red, mug-red]}, because: item_not_in_order}
      - {name: return_delivered_order_items, args: {<<: *refund, payment_method_id: gift_card_1}, expect: allowed, fails: true}
      - {name: return_delivered_order_items, args: {<<: *refund, payment_method_id: paypal_1}, expect: allowed}
      - {<<: *return, args: {<<: *refund, payment_method_id: paypal_1}, because: order_not_delivered}
