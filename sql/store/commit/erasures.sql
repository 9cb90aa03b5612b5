update erasures set count = count + (
    select count(erase_details(merchant, order_key))
    from unnest($1)
    where cause = 'erase' and (write_token in (select write_token from won)) is true
)
