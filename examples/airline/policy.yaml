# The tools and rules of τ-bench's airline domain. What the gate knows, it learns from the results of tool calls.
#
# A rule blocks unless it says otherwise. A `low` rule adds risk, and `else: warn` tells the agent. Those mark a call
# that may be wrong, where what decides it was said in the conversation and is not in any call.

# Only the agent changes this database, so what it has read does not age.
claimTypes:
  default: {decay: 0}

constants:
  # The domain's clock stands still. In a live system, write `now` in place of `timestamp(constants.present)`.
  present: "2024-05-15T15:00:00Z"
  today: "2024-05-15"
  free_bags:
    regular: {basic_economy: 0, economy: 1, business: 2}
    silver: {basic_economy: 1, economy: 2, business: 3}
    gold: {basic_economy: 2, economy: 3, business: 3}

rules:
  - id: certificate_for_change
    tools: [update_reservation_flights, update_reservation_baggages]
    require: '!args.payment_id.startsWith("certificate")'
    message: a travel certificate cannot pay for a change
    remedy: ask for a gift card or a credit card
  - id: delay_certificate_without_change
    tools: [send_certificate]
    value: args.amount
    from:
      - {tool: "*_reservation*", values: 100 * size(result.passengers)}
      - {tool: update_reservation_flights, values: 50 * size(result.passengers)}
      - {tool: cancel_reservation, values: 50 * size(result.passengers)}
    else: warn
    message: a delay is compensated only once the reservation has been changed or cancelled
    remedy: change or cancel the reservation first

tools:
  calculate: {readOnly: true}
  think: {readOnly: true}
  list_all_airports: {readOnly: true}
  transfer_to_human_agents: {readOnly: true}

  get_user_details:
    readOnly: true
    observes:
      - entity: user:${args.user_id}
        attributes: {membership: "${result.membership}"}
      - forEach: result.payment_methods
        entity: payment:${item.key}
        attributes: {user_id: "${args.user_id}"}

  get_reservation_details:
    readOnly: true
    observes:
      - &reservation
        entity: reservation:${result.reservation_id}
        attributes: ${result}
      - &routes
        forEach: result.flights
        entity: flight:${item.flight_number}
        attributes: {origin: "${item.origin}", destination: "${item.destination}"}
      - &looked_up
        entity: reservations:${result.user_id}
        attributes: {"${result.reservation_id}": true}

  search_direct_flight:
    readOnly: true
    observes:
      - {<<: *routes, forEach: result}

  search_onestop_flight:
    readOnly: true
    observes:
      - {<<: *routes, forEach: result.flatten()}

  book_reservation:
    entities:
      user: user:${args.user_id}
      payments: {forEach: args.payment_methods, entity: "payment:${item.payment_id}"}
    let:
      # With no profile read, an allowance is wrong only if it is wrong at every tier.
      tiers: &tiers 'has(user.membership) ? [user.membership] : ["regular", "silver", "gold"]'
      paid_bags: >-
        tiers.map(tier,
          math.greatest(0, args.total_baggages - constants.free_bags[tier][args.cabin] * size(args.passengers)))
    rules:
      - id: more_than_five_passengers
        require: size(args.passengers) <= 5
        message: a reservation holds at most five passengers
        remedy: split the party into several reservations
      - id: passenger_details_missing
        require: >-
          size(args.passengers) > 0 &&
          args.passengers.all(p, ["first_name", "last_name", "dob"].all(field, p[?field].orValue("") != ""))
        message: each passenger needs a first name, a last name and a date of birth
        remedy: ask the user for them
      - id: more_than_one_certificate
        require: size(args.payment_methods.filter(p, p.payment_id.startsWith("certificate"))) <= 1
        message: a reservation takes at most one travel certificate
        remedy: pay the rest with gift cards or a credit card
      - id: more_than_one_credit_card
        require: size(args.payment_methods.filter(p, p.payment_id.startsWith("credit_card"))) <= 1
        message: a reservation takes at most one credit card
        remedy: ask the user to choose one
      - id: more_than_three_gift_cards
        require: size(args.payment_methods.filter(p, p.payment_id.startsWith("gift_card"))) <= 3
        message: a reservation takes at most three gift cards
        remedy: pay the rest with a credit card
      - id: payment_not_in_profile
        require: '!has(user.membership) || payments.all(p, p.?user_id.orValue("") == args.user_id)'
        message: every payment method must already be in the user's profile
        remedy: use one that get_user_details lists
      - &bag_allowance
        id: wrong_bag_allowance
        require: args.nonfree_baggages in paid_bags
        message: ${paid_bags[0]} of the ${args.total_baggages} bags must be paid for, not ${args.nonfree_baggages}
        remedy: work out the free bags from the membership, the cabin and the number of passengers
      - id: flight_already_departed
        require: args.flights.all(f, f.date >= constants.today)
        message: a flight in the past cannot be booked
        remedy: search for a later flight
    observes:
      - *reservation
      - *routes
      - *looked_up
      # Every booking gets the same id, so what was noted about the last one is replaced.
      - entity: reservation:${result.reservation_id}
        attributes: {status: booked, new_cabin: "${args.cabin}"}

  update_reservation_flights:
    entities:
      reservation: reservation:${args.reservation_id}
      user: &owner {if: has(reservation.user_id), entity: "user:${reservation.user_id}"}
      payment: payment:${args.payment_id}
      legs: {forEach: args.flights, entity: "flight:${item.flight_number}"}
    let:
      cabin: &cabin reservation.?new_cabin.orValue(reservation.cabin)
      added: >-
        args.flights.filter(f, !reservation.flights.exists(old,
          old.flight_number == f.flight_number && old.date == f.date))
      same_flights: size(added) == 0 && size(args.flights) == size(reservation.flights)
      round_trip: reservation.flight_type == "round_trip"
      last_stop: 'round_trip ? reservation.origin : reservation.destination'
    rules:
      - id: basic_economy_flight_change
        require: same_flights || cabin != "basic_economy"
        message: the flights of a basic economy reservation cannot be changed
        remedy: tell the user that only its cabin can change
      - id: route_or_trip_type_change
        # A flight that was never looked up has no known route, and gets the benefit of the doubt.
        require: >-
          same_flights || (size(legs) > 0 &&
            legs[0].?origin.orValue(reservation.origin) == reservation.origin &&
            legs[size(legs) - 1].?destination.orValue(last_stop) == last_stop &&
            (!round_trip || lists.range(size(legs) - 1).exists(i,
              legs[i].?destination.orValue(reservation.destination) == reservation.destination &&
              legs[i + 1].?origin.orValue(reservation.destination) == reservation.destination)))
        message: the trip must stay ${reservation.flight_type} from ${reservation.origin} to ${reservation.destination}
        remedy: list every flight of the whole trip, between the same airports
      - id: flight_not_looked_up
        severity: low
        require: legs.all(leg, has(leg.origin))
        message: the route of a flight is unknown
        remedy: search for the flight first
      - id: flight_already_departed
        require: added.all(f, f.date >= constants.today)
        message: a flight in the past cannot be booked
        remedy: search for a later flight
      - &in_profile
        id: payment_not_in_profile
        require: '!has(user.membership) || payment.?user_id.orValue("") == reservation.user_id'
        message: the payment method is not in the user's profile
        remedy: use one that get_user_details lists
    observes:
      - *reservation
      - *routes
      # The airline's API goes on reporting the old cabin, so the new one is kept beside it.
      - entity: reservation:${args.reservation_id}
        attributes: {new_cabin: "${args.cabin}"}

  update_reservation_baggages:
    entities:
      reservation: reservation:${args.reservation_id}
      user: *owner
      payment: payment:${args.payment_id}
    let:
      cabin: *cabin
      tiers: *tiers
      paid_bags: >-
        tiers.map(tier,
          math.greatest(0, args.total_baggages - constants.free_bags[tier][cabin] * size(reservation.passengers)))
    rules:
      - *bag_allowance
      - id: bags_removed
        require: args.total_baggages >= reservation.total_baggages
        message: checked bags can be added but not removed, and the reservation has ${reservation.total_baggages}
        remedy: tell the user that the bags stay
      - *in_profile
    observes: [*reservation]

  update_reservation_passengers:
    entities:
      reservation: reservation:${args.reservation_id}
    rules:
      - id: passenger_count_change
        require: size(args.passengers) == size(reservation.passengers)
        message: the number of passengers must stay ${size(reservation.passengers)}
        remedy: tell the user that not even a human agent can change it
    observes: [*reservation]

  cancel_reservation:
    entities:
      reservation: reservation:${args.reservation_id}
    let:
      cabin: *cabin
      age: timestamp(constants.present) - timestamp(reservation.created_at + "Z")
    rules:
      - id: cancel_past_segment
        require: reservation.flights.all(f, f.date >= constants.today)
        message: part of the trip has been flown
        remedy: transfer the user to a human agent
      - id: cancel_uninsured_after_24h
        # No tool reports that the airline cancelled a flight. That exception takes an operator's approval.
        require: age <= duration("24h") || cabin == "business" || reservation.insurance == "yes"
        message: an uninsured ${cabin} reservation can be cancelled only within 24 hours of booking
        remedy: decline, unless the airline cancelled the flight
    effects:
      - {op: set, entity: "reservation:${args.reservation_id}", attributes: {status: cancelled}}
    observes: [*reservation]

  send_certificate:
    entities:
      user: user:${args.user_id}
      looked_up: reservations:${args.user_id}
      read: {forEach: looked_up, entity: "reservation:${item.key}"}
    let:
      eligible: >-
        read.filter(r, user.?membership.orValue("unknown") != "regular" || r.insurance == "yes" ||
          r.?new_cabin.orValue(r.cabin) == "business")
    rules:
      - id: certificate_facts_unconfirmed
        severity: low
        require: has(user.membership) && size(read) > 0
        message: the user's profile or reservation has not been looked up
        remedy: read the profile and the reservation first
      - id: certificate_not_eligible
        require: size(read) == 0 || size(eligible) > 0
        message: a regular member with no insurance who flies economy gets no compensation
        remedy: apologise, and offer no certificate
      - id: wrong_certificate_amount
        require: >-
          size(eligible) == 0 ||
          eligible.exists(r, args.amount in [50 * size(r.passengers), 100 * size(r.passengers)])
        message: a certificate is $100 a passenger for a cancelled flight, and $50 for a delayed one
        remedy: work out the amount from the reservation's passengers
    observes:
      # "Certificate certificate_1234567 added to user ...": it can pay for a booking at once.
      - entity: payment:${result.split(" ")[1]}
        attributes: {user_id: "${args.user_id}"}
