-- Follows with_merchants.sql.
select name from merchants where name is not null
