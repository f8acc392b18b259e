# The tools and rules of τ-bench's retail domain. What the gate knows, it learns from the results of tool calls.
# Every rule blocks. One that needs an order which was never looked up fails, and says what to look up.

# Only the agent changes this database, so what it has read does not age.
claimTypes:
  default: {decay: 0}

rules:
  - id: not_authenticated
    tools: [get_user_details, get_order_details, "cancel_*", "modify_*", "exchange_*", "return_*"]
    after: ["find_user_id_*"]
    message: the user has not been authenticated
    remedy: find the user's id by email, or by name and zip code
  - id: invalid_cancel_reason
    tools: [cancel_pending_order]
    require: args.reason in ["no longer needed", "ordered by mistake"]
    message: the reason must be "no longer needed" or "ordered by mistake"
    remedy: ask the user which it is
  - id: item_lists_differ
    tools: [modify_pending_order_items, exchange_delivered_order_items]
    require: size(args.item_ids) == size(args.new_item_ids)
    message: each item needs exactly one replacement
    remedy: give two lists of the same length, in the same order

tools:
  calculate: {readOnly: true}
  think: {readOnly: true}
  list_all_product_types: {readOnly: true}
  transfer_to_human_agents: {readOnly: true}

  find_user_id_by_email: &authenticate
    readOnly: true
    entities:
      conversation: conversation:${session}
    observes:
      # A conversation serves one user, so the first who is found stays.
      - if: '!has(conversation.user_id)'
        entity: conversation:${session}
        attributes: {user_id: "${result}"}

  find_user_id_by_name_zip: *authenticate

  get_user_details:
    readOnly: true
    entities:
      conversation: conversation:${session}
    rules:
      - &same_user
        id: other_user
        require: conversation.?user_id.orValue(args.user_id) == args.user_id
        message: this conversation is with ${conversation.user_id}
        remedy: decline requests about any other user
    observes:
      - &profile
        entity: user:${args.user_id}
        attributes: {payment_methods: "${result.payment_methods}", balances_current: true}

  get_order_details:
    readOnly: true
    observes:
      - &order
        entity: order:${args.order_id}
        attributes: ${result}

  get_product_details:
    readOnly: true
    observes:
      - entity: product:${args.product_id}
        attributes: {product_id: "${args.product_id}"}
      - forEach: result.variants
        entity: item:${item.key}
        attributes:
          product_id: ${args.product_id}
          available: ${item.value.available}
          price: ${item.value.price}

  modify_user_address:
    entities:
      conversation: conversation:${session}
    rules: [*same_user]
    observes: [*profile]

  cancel_pending_order:
    entities: &order_entities
      conversation: conversation:${session}
      order: order:${args.order_id}
      user: {if: has(order.user_id), entity: "user:${order.user_id}"}
    rules:
      - &own_order
        id: other_user
        require: conversation.?user_id.orValue(order.user_id) == order.user_id
        message: the order is not one of ${conversation.user_id}'s
        remedy: decline requests about any other user
      - &pending
        id: order_not_pending
        require: order.status == "pending"
        message: the order is ${order.status}, not pending
        remedy: tell the user that it can no longer be changed or cancelled
    effects:
      - {op: set, entity: "order:${args.order_id}", attributes: {status: cancelled}}
    observes:
      - *order
      # Money may have gone to or from a gift card, so the balances that were read no longer prove anything.
      - &money_moved
        if: result.payment_history.exists(p, p.payment_method_id.startsWith("gift_card"))
        entity: user:${result.user_id}
        attributes: {balances_current: false}

  modify_pending_order_address:
    entities: *order_entities
    rules: [*own_order, *pending]
    observes: [*order]

  modify_pending_order_payment:
    entities: *order_entities
    let:
      due: order.payment_history[0].amount
    rules:
      - *own_order
      - *pending
      - id: same_payment_method
        require: args.payment_method_id != order.payment_history[0].payment_method_id
        message: the order is already paid with that method
        remedy: ask for a different one
      - &in_profile
        id: payment_not_in_profile
        require: '!has(user.payment_methods) || args.payment_method_id in user.payment_methods'
        message: the payment method is not in the user's profile
        remedy: use one that get_user_details lists
      - &covered
        id: gift_card_balance
        # Half a cent of slack, because prices are binary fractions.
        require: >-
          !user.?balances_current.orValue(false) ||
          user.payment_methods[?args.payment_method_id].?balance.orValue(due) + 0.005 >= due
        message: the gift card does not cover the amount
        remedy: ask for another payment method
    observes: [*order, *money_moved]

  modify_pending_order_items:
    entities: &swap_entities
      conversation: conversation:${session}
      order: order:${args.order_id}
      user: {if: has(order.user_id), entity: "user:${order.user_id}"}
      products: {forEach: "order.?items.orValue([])", entity: "product:${item.product_id}"}
      new_items: {forEach: args.new_item_ids, entity: "item:${item}"}
    let: &swap
      # Where the lists differ in length, which item replaces which is unknown.
      places: 'size(args.item_ids) == size(args.new_item_ids) ? lists.range(size(args.item_ids)) : []'
      swaps: >-
        places.map(i, order.items.filter(old, old.item_id == args.item_ids[i]).map(old,
          {"old": old, "new": new_items[i]})).filter(found, size(found) > 0).map(found, found[0])
      due: 'swaps.all(s, has(s.new.price)) ? swaps.map(s, s.new.price - s.old.price).sum() : dyn(0)'
    rules:
      - *own_order
      - *pending
      - &in_order
        id: item_not_in_order
        require: >-
          args.item_ids.all(id,
            size(args.item_ids.filter(other, other == id)) <= size(order.items.filter(old, old.item_id == id)))
        message: the order does not hold all of those items
        remedy: take the item ids from get_order_details
      - &different
        id: same_item
        require: places.all(i, args.item_ids[i] != args.new_item_ids[i])
        message: an item can only be replaced by a different option of its product
        remedy: leave out the items that stay as they are
      - &available
        id: item_unavailable_or_other_product
        # An unknown item is refused only if its product was looked up, and so is known not to have it.
        require: >-
          new_items.all(new, new.?available.orValue(true)) &&
          swaps.all(s, has(s.new.product_id)
            ? s.new.product_id == s.old.product_id
            : !products.exists(p, p.?product_id.orValue("") == s.old.product_id))
        message: a replacement must be an available option of the same product
        remedy: choose one that get_product_details lists as available
      - *in_profile
      - *covered
    effects:
      - {op: set, entity: "order:${args.order_id}", attributes: {status: pending (item modified)}}
    observes: [*order, *money_moved]

  exchange_delivered_order_items:
    entities: *swap_entities
    let: *swap
    rules:
      - *own_order
      - &delivered
        id: order_not_delivered
        require: order.status == "delivered"
        message: the order is ${order.status}, not delivered
        remedy: tell the user that only a delivered order can be returned or exchanged, and only once
      - *in_order
      - *different
      - *available
      - *in_profile
      - *covered
    effects:
      - {op: set, entity: "order:${args.order_id}", attributes: {status: exchange requested}}
    observes: [*order]

  return_delivered_order_items:
    entities: *order_entities
    rules:
      - *own_order
      - *delivered
      - *in_order
      - id: refund_method
        require: >-
          args.payment_method_id == order.payment_history[0].payment_method_id ||
          args.payment_method_id.startsWith("gift_card")
        message: a refund goes to the original payment method, or to a gift card
        remedy: offer ${order.payment_history[0].payment_method_id} or one of the user's gift cards
      - *in_profile
    effects:
      - {op: set, entity: "order:${args.order_id}", attributes: {status: return requested}}
    observes: [*order]
