# The cases share their data through YAML's anchors (&name) and merges (<<: *name).
given:
  - name: get_user_details
    args: {user_id: u1}
    returns: &user
      membership: regular
      payment_methods: {credit_card_1: {}, credit_card_2: {}, certificate_1: {}, certificate_2: {}, gift_card_1: {}}
  - &read
    name: get_reservation_details
    args: {reservation_id: R1}
    returns: &trip
      reservation_id: R1
      user_id: u1
      origin: BOS
      destination: SEA
      flight_type: round_trip
      cabin: economy
      flights:
        - &out {flight_number: F1, date: 2024-05-20, origin: BOS, destination: SEA}
        - &back {flight_number: F2, date: 2024-05-25, origin: SEA, destination: BOS}
      passengers: [&who {first_name: A, last_name: B, dob: 1980-01-01}, *who]
      created_at: 2024-05-02T09:00:00
      total_baggages: 1
      insurance: no
  - name: search_onestop_flight
    returns:
      - - &to_portland {flight_number: F3, date: 2024-05-20, origin: BOS, destination: PDX}
        - &from_portland {flight_number: F4, date: 2024-05-25, origin: PDX, destination: BOS}
  - name: search_direct_flight
    returns: [&later {flight_number: F5, date: 2024-05-26, origin: SEA, destination: BOS}]

cases:
  - name: a booking keeps to the limits on passengers, payments and bags
    steps:
      - name: book_reservation
        args: &booking
          user_id: u1
          cabin: economy
          flights: [*out]
          passengers: [*who]
          payment_methods: [&card {payment_id: credit_card_1}, &certificate {payment_id: certificate_1}]
          total_baggages: 2
          nonfree_baggages: 1
        expect: allowed
      - &refused_booking
        name: book_reservation
        args: {<<: *booking, passengers: [*who, *who, *who, *who, *who, *who], nonfree_baggages: 0}
        expect: blocked
        because: more_than_five_passengers
      - <<: *refused_booking
        args: {<<: *booking, passengers: [{first_name: A, last_name: B}]}
        because: passenger_details_missing
      - <<: *refused_booking
        args: {<<: *booking, payment_methods: [*certificate, {payment_id: certificate_2}]}
        because: more_than_one_certificate
      - <<: *refused_booking
        args: {<<: *booking, payment_methods: [*card, {payment_id: credit_card_2}]}
        because: more_than_one_credit_card
      - <<: *refused_booking
        args: {<<: *booking, payment_methods: [&gift {payment_id: gift_card_1}, *gift, *gift, *gift]}
        because: more_than_three_gift_cards
      - <<: *refused_booking
        args: {<<: *booking, payment_methods: [{payment_id: credit_card_9}]}
        because: payment_not_in_profile
      - {<<: *refused_booking, args: {<<: *booking, nonfree_baggages: 0}, because: wrong_bag_allowance}
      - <<: *refused_booking
        args: {<<: *booking, flights: [{flight_number: F1, date: 2024-05-14}]}
        because: flight_already_departed

  - name: flights can change, but not the route or the type of trip
    steps:
      - &change
        name: update_reservation_flights
        args: &new {reservation_id: R1, cabin: economy, flights: [*out, *later], payment_id: credit_card_1}
        expect: allowed
      - &reroute
        <<: *change
        args: {<<: *new, flights: [*to_portland, *from_portland]}
        expect: blocked
        because: route_or_trip_type_change
      - {<<: *reroute, args: {<<: *new, flights: [*out]}}
      - {<<: *reroute, args: {<<: *new, flights: [*later]}}
      - {<<: *reroute, args: {<<: *new, flights: [*out, *from_portland]}}
      - {<<: *reroute, args: {<<: *new, flights: [&unknown {flight_number: never-seen, date: 2024-05-26}]}}
      - {<<: *reroute, args: {<<: *new, payment_id: certificate_1}, because: certificate_for_change}
      - {<<: *reroute, args: {<<: *new, payment_id: credit_card_9}, because: payment_not_in_profile}
      - {<<: *change, args: {<<: *new, flights: [*out, *unknown]}}

  - name: a one-way trip stays one way
    steps:
      - {<<: *read, returns: {<<: *trip, flight_type: one_way, flights: [*out]}}
      - {<<: *reroute, args: *new}
      - {<<: *reroute, args: {<<: *new, flights: [*to_portland]}}
      - {<<: *change, args: {<<: *new, flights: [{<<: *out, date: 2024-05-21}]}}

  - name: basic economy changes its cabin before its flights, though the API still reports the old cabin
    steps:
      - {<<: *read, returns: &basic {<<: *trip, cabin: basic_economy}}
      - {<<: *change, expect: blocked, because: basic_economy_flight_change}
      - {<<: *change, args: {<<: *new, flights: [*out, *back]}, returns: *basic}
      - {<<: *read, returns: *basic}
      - *change

  - name: bags are added at the right price, and never removed
    steps:
      - &bags
        name: update_reservation_baggages
        args: &three {reservation_id: R1, total_baggages: 3, nonfree_baggages: 1, payment_id: gift_card_1}
        expect: allowed
      - {<<: *bags, args: {<<: *three, nonfree_baggages: 2}, expect: blocked, because: wrong_bag_allowance}
      - {<<: *bags, args: {<<: *three, total_baggages: 0, nonfree_baggages: 0}, expect: blocked, because: bags_removed}

  - name: with no profile read, any tier's allowance passes
    steps:
      - {<<: *read, returns: {<<: *trip, user_id: u2}}
      - {<<: *bags, args: {<<: *three, nonfree_baggages: 0}}
      - {<<: *bags, args: {<<: *three, nonfree_baggages: 3}, expect: blocked, because: wrong_bag_allowance}

  - name: the number of passengers stays
    steps:
      - {name: update_reservation_passengers, args: {reservation_id: R1, passengers: [*who, *who]}, expect: allowed}
      - name: update_reservation_passengers
        args: {reservation_id: R1, passengers: [*who]}
        expect: blocked
        because: passenger_count_change

  - name: a cancellation needs insurance, business class or a booking under a day old
    steps:
      - &refused {name: cancel_reservation, args: {reservation_id: R1}, expect: blocked, because: cancel_uninsured_after_24h}
      - {<<: *read, returns: {<<: *trip, insurance: yes}}
      - &cancelled {name: cancel_reservation, args: {reservation_id: R1}, expect: allowed}
      - {<<: *read, returns: {<<: *trip, cabin: business}}
      - *cancelled
      - {<<: *read, returns: {<<: *trip, created_at: 2024-05-14T15:00:00}}
      - *cancelled
      - {<<: *read, returns: {<<: *trip, created_at: 2024-05-14T14:59:59}}
      - *refused

  - name: a trip that has begun cannot be cancelled
    steps:
      - {<<: *read, returns: {<<: *trip, cabin: business, flights: [{<<: *out, date: 2024-05-14}, *back]}}
      - {<<: *refused, because: cancel_past_segment}

  - name: a reservation that was never looked up cannot be cancelled
    steps:
      - {name: cancel_reservation, args: {reservation_id: R2}, expect: blocked, because: rule}

  - name: a new booking under a used id starts afresh
    steps:
      - {<<: *change, args: {<<: *new, cabin: business}, returns: *trip}
      - {name: book_reservation, args: {<<: *booking, cabin: basic_economy, nonfree_baggages: 2}, returns: *basic}
      - {<<: *change, expect: blocked, because: basic_economy_flight_change}

  - name: a certificate goes to those who qualify, at the set amount, and can then be spent
    steps:
      - {name: send_certificate, args: {user_id: u1, amount: 200}, expect: blocked, because: certificate_not_eligible}
      - {name: get_user_details, args: {user_id: u1}, returns: {<<: *user, membership: gold}}
      - {name: send_certificate, args: {user_id: u1, amount: 150}, expect: blocked, because: wrong_certificate_amount}
      - name: send_certificate
        args: {user_id: u1, amount: 200}
        expect: allowed
        returns: Certificate certificate_7 added to user u1 with amount 200.
      - name: book_reservation
        args: {<<: *booking, payment_methods: [{payment_id: certificate_7}], nonfree_baggages: 0}
        expect: allowed

  - name: a delay is compensated after a change, or else with a warning
    steps:
      - {name: get_user_details, args: {user_id: u1}, returns: {<<: *user, membership: gold}}
      - {name: send_certificate, args: {user_id: u1, amount: 100}, expect: warned, because: delay_certificate_without_change}
      - {<<: *change, returns: *trip}
      - {name: send_certificate, args: {user_id: u1, amount: 100}, expect: allowed}

  - name: a certificate's amount is checked even with no profile read
    steps:
      - {<<: *read, returns: {<<: *trip, user_id: u2}}
      - {name: send_certificate, args: {user_id: u2, amount: 500}, expect: blocked, because: wrong_certificate_amount}
      - {name: send_certificate, args: {user_id: u2, amount: 200}, expect: allowed}
