-- An operator's switch, which every process reads. A provider without a row is not paused.
create table provider_pauses (
    provider text collate "C" primary key,
    paused boolean not null
);
